# shellcheck shell=bash
# Sourced by ./dev: finds out which packages are missing, and installs them where it may.
# shellcheck disable=SC2034 # ./dev reads these variables

build_packages=(meson ninja-build pkg-config gcc libc6-dev libjansson-dev)
test_packages=(g++ libcmocka-dev clang graphviz groff-base)
python_packages=(python3-dev python3-venv)
lint_packages=(clang-format clang-tidy shellcheck eslint node-css-tree)
export_packages=(qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
heavy_packages=(chromium fonts-dejavu-core "${export_packages[@]}")
python_numpy=numpy==2.2.6
python_testers=("$python_numpy" pytest==9.2.0 onnx==1.24.0)
python_heavyweights=(torch==2.16.0 expecttest==0.3.0 jax==0.10.2 transformers==4.57.6)
python_packagers=(auditwheel==6.8.2 patchelf==0.19.3.0 wheel==0.48.0)
python_linters=(ruff==0.17.8 mypy==2.5.0)
packages_changed=no

die() {
  printf 'dev: %s\n' "$*" >&2
  exit 1
}

# Says what could not be installed. Under CI that ends the run, since tests would be skipped for it.
do_without() {
  [[ -z ${CI:-} ]] || die "$@"
  printf 'dev: %s\n' "$*" >&2
}

c_compiler() {
  command -v cc || command -v gcc || command -v clang
}

# Whether what a package provides is here, however it was installed.
have() {
  case $1 in
    ninja-build) command -v ninja ;;
    graphviz) command -v dot ;;
    node-css-tree) NODE_PATH=/usr/share/nodejs node -e 'require("css-tree")' ;;
    fonts-dejavu-core) fc-list | grep . ;;
    qemu-user) command -v qemu-aarch64 ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) aarch64-linux-gnu-gcc -E -x c - <<<'#include <stdio.h>' ;;
    groff-base) command -v groff ;;
    gcc) c_compiler ;;
    g++) command -v g++ || command -v c++ ;;
    libc6-dev) "$(c_compiler)" -E -x c - <<<'#include <stdio.h>' ;;
    libclang-rt-dev) compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*.a" ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libcmocka-dev) pkg-config --exists cmocka ;;
    python3-dev) [[ -f $(python3 -c 'import sysconfig as s; print(s.get_path("include"))')/Python.h ]] ;;
    python3-venv) python3 -c 'import ensurepip, venv' ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

# Prints those of the packages that are missing.
missing_among() {
  local package
  for package in "$@"; do
    have "$package" || echo "$package"
  done
}

# Stops, with the command to run, unless all the packages are here.
require() {
  local missing
  mapfile -t missing < <(missing_among "$@")
  [[ ${#missing[@]} -eq 0 ]] ||
    die "cannot go on without ${missing[*]}; on Debian: sudo apt-get install ${missing[*]}"
}

install_packages() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  command -v apt-get >/dev/null || return 1
  if [[ $EUID -ne 0 ]]; then
    sudo -n true 2>/dev/null || return 1
    apt=(sudo -n "${apt[@]}")
  fi
  echo "dev: installing $*" >&2
  # One unreachable source fails the update, though the others may serve.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# Installs what is missing of the packages. Failing that, goes on if a build is possible.
set_up() {
  local missing
  mapfile -t missing < <(missing_among "$@")
  if [[ ${#missing[@]} -gt 0 ]]; then
    if install_packages "${missing[@]}"; then
      packages_changed=yes
    else
      do_without "could not install what is missing; run: sudo apt-get install ${missing[*]}"
    fi
  fi
  require meson ninja-build gcc libc6-dev
}

# Puts pinned Python packages into the environment $1, unless they are there.
install_into() {
  local package missing=() venv=$1
  for package in "${@:2}"; do
    grep -qwsF -- "$package" "$venv/installed.txt" || missing+=("$package")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  echo "dev: installing ${missing[*]} into $venv" >&2
  { [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"; } &&
    "$venv/bin/pip" install --quiet --disable-pip-version-check "${missing[@]}" &&
    printf '%s\n' "${missing[@]}" >>"$venv/installed.txt"
}

# Puts NumPy where Meson looks for its headers, if the Python package can be built at all.
set_up_numpy() {
  have python3-dev && have python3-venv || return 0
  grep -qwsF -- "$python_numpy" build/venv/installed.txt && return 0
  if install_into build/venv "$python_numpy"; then
    packages_changed=yes
  else
    do_without "could not install $python_numpy, whose headers the Python package needs"
  fi
}

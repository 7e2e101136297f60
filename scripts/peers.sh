#!/usr/bin/env bash
# Builds the Python package, finds or installs the peers, and runs benchmarks/peers.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"

build=${FUSEGRAPH_PEERS_BUILD:-$root/build/peers-build}
venv=$root/build/peers-venv
python=${FUSEGRAPH_PEERS_PYTHON:-}

# A peer that cannot be installed is tried again next time, and left out of this run.
install_peers() {
  local jax=jax runtime=onnxruntime requirement requirements
  if nvidia-smi -L >/dev/null 2>&1; then
    jax='jax[cuda13]' runtime=onnxruntime-gpu
  fi
  requirements=(numpy torch "$jax")
  case " ${*/#--suite=/--suite } " in
    # ONNX Runtime's optimiser for transformers imports SymPy and PyTorch.
    *" --suite onnx "* | *" --suite networks "* | *" --suite sizes "*)
      requirements=(numpy onnx "$runtime" sympy torch optimum-onnx)
      ;;
    *" --suite startup "*) requirements=(numpy scipy "$jax" onnx "$runtime" torch optimum-onnx) ;;
    *" --suite products "*) requirements=(numpy onnx "$runtime") ;;
    *" --suite cliffs "*) requirements=(numpy) ;;
    *" --suite gpu "*) requirements=(numpy torch) ;;
    *" --suite torch "*) requirements=(numpy torch "transformers<5") ;;
    *" --suite generate "*) requirements=(numpy huggingface_hub gguf llama-cpp-python) ;;
  esac
  # MindSpore's kernel compiler imports decorator, which its wheel does not ask for.
  [[ ! " $* " =~ \ --contenders[=\ ]([^ ]*,)?mindspore[,\ ] ]] || requirements+=(mindspore decorator)
  # torch.compile builds C++ against Python's headers.
  set_up "${build_packages[@]}" g++ "${python_packages[@]}"
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  for requirement in "${requirements[@]}"; do
    if ! grep -qsxF "$requirement" "$venv/installed.txt"; then
      echo "dev: installing $requirement into $venv"
      if "$venv/bin/pip" install --quiet "$requirement"; then
        echo "$requirement" >>"$venv/installed.txt"
      else
        echo "dev: could not install $requirement"
      fi
    fi
  done
}

# The extension has to suit the peers' interpreter, which need not be the one that runs Meson.
build_package() {
  local interpreter wanted log
  interpreter=$("$python" -c 'import numpy, sys; print(sys.executable)') ||
    die "$python is not a Python that has NumPy"
  wanted=$(printf "[binaries]\npython = '%s'" "$interpreter")
  mkdir -p "$build"
  if [[ ! -f $build/meson/build.ninja || $(<"$build/native.ini") != "$wanted" ]]; then
    echo "dev: configuring $build/meson"
    rm -rf "$build/meson"
    echo "$wanted" >"$build/native.ini"
    log=$(meson setup "$build/meson" "$root" --native-file "$build/native.ini" \
      -Dpython=enabled -Dtests=disabled 2>&1) || die "meson failed:"$'\n'"$log"
  fi
  echo "dev: building the package"
  log=$(ninja -C "$build/meson" python-package shared-library tools/fusegraph examples/generate 2>&1) ||
    die "the build failed:"$'\n'"$log"
}

export PYTHONPATH=$build/meson/python:$root/benchmarks${PYTHONPATH:+:$PYTHONPATH}
for argument in "$@"; do
  case $argument in
    -h | --help | --render | --render=*) exec "${python:-python3}" -m peers "$@" ;;
  esac
done

if [[ -z $python ]]; then
  install_peers "$@" >&2
  python=$venv/bin/python
fi
require meson ninja-build gcc libc6-dev
build_package >&2
# A bundle's `check` wants the package for its own tests too.
[[ ${1:-} != --build ]] || exit 0
export FUSEGRAPH_PEERS_COMMAND=$build/meson/tools/fusegraph
export FUSEGRAPH_PEERS_GENERATE=$build/meson/examples/generate
export FUSEGRAPH_PEERS_LIBRARY=$build/meson/src/libfusegraph.so
exec "$python" -m peers "$@"

#!/usr/bin/env bash
# A bundle's `check` script: tests and times fusegraph on a real GPU, and ends with a table.
set -uo pipefail
shopt -s nullglob

usage() {
  cat <<'TEXT'
usage: check [--logs FOLDER] [--limit SECONDS] [--device NAME] [STEP...]
  --logs FOLDER    where the logs go (./check-logs)
  --limit SECONDS  the time for each program, in place of limits that add up to under 10 minutes
  --device NAME    cuda, or cpu to try the bundle out without a GPU
The steps are tests, sanitizer, products, bench and peers. With none named, all run.
The step python is the part of tests that checks the Python package and the PyTorch back end.
The step resnet takes up to 10 minutes more, and runs only if it is named.
So does the step models, which times torch.compile beside Inductor, and takes up to an hour.
TEXT
}

bundle=$(cd "$(dirname "$0")" && pwd)
logs=$PWD/check-logs
limit=
device=cuda
steps=()
while [[ $# -gt 0 ]]; do
  case $1 in
    --logs) logs=${2:?--logs needs a folder} && shift ;;
    --limit) limit=${2:?--limit needs a number of seconds} && shift ;;
    --device) device=${2:?--device needs a name} && shift ;;
    tests | python | sanitizer | products | bench | peers | resnet | models) steps+=("$1") ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
  esac
  shift
done
[[ ${#steps[@]} -gt 0 ]] || steps=(tests sanitizer products bench peers)

mkdir -p "$logs" && scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
results=$logs/summary.txt
: >"$results"
tar -xzf "$bundle/tests.tar.gz" -C "$scratch" || exit

python=${FUSEGRAPH_PEERS_PYTHON:-python3}
toolkit=${CUDA_HOME:-/usr/local/cuda}
PATH=$PATH:$toolkit/bin
# cuDNN is seldom in the toolkit, but PyTorch's wheels bring it.
cudnn=$("$python" -c \
  'import nvidia.cudnn; print(list(nvidia.cudnn.__path__)[0] + "/lib")' 2>/dev/null)
libraries=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$bundle/lib:$toolkit/lib64${cudnn:+:$cudnn}
# Only our own programs get this environment: PyTorch brings libraries of the same names.
ours=(env "LD_LIBRARY_PATH=$libraries"
  "FUSEGRAPH_CACHE_DIR=$scratch/cache" "FUSEGRAPH_TEST_DEVICE=$device"
  "FUSEGRAPH_TEST_WORKLOADS=$bundle/workloads")
suite=("$bundle/bin/fusegraph" bench --device "$device" --suite "$bundle/workloads")
package_build=${FUSEGRAPH_PEERS_BUILD:-$scratch/peers}
peers=(env "FUSEGRAPH_PEERS_PYTHON=$python" "FUSEGRAPH_PEERS_BUILD=$package_build"
  bash "$bundle/source/scripts/peers.sh")

record() {
  printf '%-34s %-8s %s\n' "$1" "$2" "$3" >>"$results"
}

# attempt NAME SECONDS COMMAND...: runs the command into NAME.log, and records how it ended.
attempt() {
  local name=$1 log=$logs/$1.log start=$SECONDS verdict passes
  timeout --kill-after=3 "${limit:-$2}" "${@:3}" >"$log" 2>&1 </dev/null
  case $? in
    0) verdict=passed ;;
    77) verdict=skipped ;;
    124 | 137) verdict=TIMEOUT ;;
    *) verdict=FAILED ;;
  esac
  passes=$(grep -c '^\[ *OK \]' "$log") || passes=
  record "$name" "$verdict" "$((SECONDS - start)) s${passes:+, $passes tests passed}"
  if [[ $verdict != passed ]]; then
    printf '%s: %s\n%s\n' "$name" "$verdict" \
      "$(grep -vE '^\[ *(RUN|OK) *\]' "$log" | tail -n 8 | cut -c 1-200)"
  fi
}

# check_training PROGRAM DEVICE FOLDER: it must reach 95%, and give the same bits when resumed.
check_training() {
  local train=("$1" --device "$2")
  "${train[@]}" --steps 1000 --save "$3/whole" | tee "$3/progress" &&
    grep -qE '^reloaded .* (9[5-9]|100)\.[0-9]%$' "$3/progress" &&
    "${train[@]}" --steps 400 --save "$3/part" &&
    "${train[@]}" --steps 600 --resume "$3/part" --save "$3/part" &&
    cmp "$3/whole" "$3/part"
}
export -f check_training

# can_build_package NAME: if not, it records that as skipped.
can_build_package() {
  if ! command -v meson >/dev/null || ! "$python" -c 'import numpy' 2>/dev/null; then
    record "$1" skipped "needs Meson, and a Python with NumPy"
    return 1
  fi
}

step_python() {
  can_build_package python || return
  attempt python-build 70 "${peers[@]}" --build
  grep -q '^python-build *passed' "$results" || return
  local name files
  local run=(env -C "$bundle/source" "PYTHONPATH=$package_build/meson/python"
    "FUSEGRAPH_TEST_COMMAND=$package_build/meson/tools/fusegraph"
    "FUSEGRAPH_CACHE_DIR=$scratch/cache" "FUSEGRAPH_TEST_DEVICE=$device" "$python" -B)
  attempt torch 80 "${run[@]}" scripts/check_torch.py "$device" &
  while read -r name files; do
    # shellcheck disable=SC2086 # there may be several files
    attempt "${name%_cuda}" 80 "${run[@]}" tests/python/run.py "$package_build/meson" $files &
  done <"$bundle/python-tests.txt"
  wait
}

step_tests() {
  local program
  step_python &
  for program in "$scratch"/tests/*; do
    attempt "${program##*/}" 120 "${ours[@]}" "$program" &
  done
  attempt train_mlp 120 "${ours[@]}" bash -c 'check_training "$@"' bash \
    "$bundle/examples/train_mlp" "$device" "$scratch" &
  attempt train_cnn 120 "${ours[@]}" bash -c '"$@" | grep -E ": (9[5-9]|100)\.[0-9]% right$"' bash \
    "$bundle/examples/train_cnn" --device "$device" &
  if [[ $device == cuda ]]; then
    if grep -q '^cudnn *not found' "$logs/info.log"; then
      record cudnn skipped "it was not found, so convolutions are tested only without it"
    fi
    command -v nvcc >/dev/null || record export skipped "test_cuda_export needs nvcc"
    # shellcheck disable=SC2016 # the inner shell expands it
    attempt own_stream 120 "${ours[@]}" bash -c '"$0" | grep -x "0 1 3 5"' \
      "$bundle/examples/own_stream" &
  fi
  wait
}

step_sanitizer() {
  if [[ $device != cuda ]] || ! command -v compute-sanitizer >/dev/null; then
    record sanitizer skipped "needs a GPU and compute-sanitizer"
    return
  fi
  local tool program sanitizer
  for tool in memcheck racecheck; do
    # Some tests make CUDA calls fail on purpose.
    sanitizer=("${ours[@]}" FUSEGRAPH_TEST_QUICK=1
      compute-sanitizer --tool "$tool" --error-exitcode 9 --report-api-errors no)
    for program in "$scratch"/tests/*{cases,random,cuda_attention,cuda_convolutions,cuda_products}*; do
      attempt "$tool-${program##*/}" 60 "${sanitizer[@]}" "$program" &
    done
    attempt "$tool-transformer" 60 "${sanitizer[@]}" "$bundle/bin/fusegraph" run --check \
      "$bundle/workloads/transformer_block.fg" --dim batch=2 --dim length=32 --dim heads=2 \
      --dim width=128 --dim hidden=512 &
  done
  wait
}

step_bench() {
  attempt bench 170 "${ours[@]}" "${suite[@]}"
  attempt bench-compile 15 "${ours[@]}" "${suite[@]}" --filter mul_square_add/small --compile
  if [[ $device == cuda ]]; then
    attempt bench-matmul 15 "${ours[@]}" "$bundle/bin/fusegraph-matmul" cuda
  fi
  grep -hv '^\[' "$logs"/bench*.log
}

# attempt_peers NAME SECONDS OPTION...: builds the Python package once, and runs one of its suites.
attempt_peers() {
  can_build_package "$1" || return
  attempt "$1" "$2" "${peers[@]}" --device "$device" --rounds 9 --output-dir "$logs/$1" "${@:3}"
  local table
  for table in "$logs/$1"/*.md; do
    cut -c 1-200 "$table"
  done
}

step_products() {
  attempt_peers products 120 --suite gpu
}

step_resnet() {
  attempt_peers resnet 600 --suite resnet --keep-caches "$scratch/resnet"
}

step_models() {
  attempt_peers models 3600 --suite torch
}

step_peers() {
  # This step gets the time that the others left. Its files are written after each workload, and
  # it starts none in the last 50 s, which allows for the build and for the slowest compile.
  local seconds=${limit:-$((SECONDS < 550 ? 580 - SECONDS : 30))}
  attempt_peers peers "$seconds" --seconds $((seconds > 100 ? seconds - 50 : (seconds + 1) / 2))
}

if ! "${ours[@]}" "$bundle/bin/fusegraph" info --device "$device" 2>&1 | tee "$logs/info.log"; then
  exit 1
fi
for step in "${steps[@]}"; do
  echo "== $step"
  "step_$step"
done
echo "== summary, after $SECONDS s; the logs are in $logs"
cat "$results"
! grep -qE ' (FAILED|TIMEOUT) ' "$results"

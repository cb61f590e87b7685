#!/usr/bin/env bash
# Prints nvcc's time for a fused GEMM beside its time for an empty kernel, each the best of three.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

printf '#include <cuda_bf16.h>\n__global__ void empty() {}\n' >"$scratch/empty.cu"
# The example's functor and call, without its host program.
sed -e '/^template <class T>/,$d' -e '/^#include <[a-z]*>/d' "$root/examples/fused_epilogue.cu" >"$scratch/gemm.cu"

# The times go down the pipe, and nvcc's messages to stderr.
best_seconds() {
  local TIMEFORMAT=%R
  for _ in 1 2 3; do
    time nvcc -std=c++20 -arch=sm_90a -I"$root/include" -c "$scratch/$1.cu" -o "$scratch/$1.o" 2>&3 || exit
  done 3>&2 2>&1 | sort -n | sed -n 1p
}

cpu=$(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo)
echo "$(nproc) cores (${cpu:-unknown}), nvcc $(nvcc --version | sed -n 's/.*, V//p')"
empty=$(best_seconds empty)
gemm=$(best_seconds gemm)
awk -v empty="$empty" -v gemm="$gemm" \
  'BEGIN { printf "empty kernel %.2f s, fused GEMM %.2f s: %.2f times\n", empty, gemm, gemm / empty }'

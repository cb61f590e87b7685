#!/usr/bin/env bash
# Installs kukri into a temporary folder, then builds and runs the examples in each way that a user's project might.

# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"

require_build_tools
build kukri_installed

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
prefix=$scratch/prefix
export KUKRI_CACHE_DIR=$scratch/cache
one_at_a_time build cmake --install "$build_dir" --prefix "$prefix" >/dev/null
"$prefix/bin/kukri" --help >/dev/null

no_nvcc=-DCMAKE_CUDA_COMPILER=/no/nvcc
no_libraries=(-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON)

# An example exits with 77 if there is no GPU.
run() { "$1" || (($? == 77)); }

# with_cmake NAME [OPTION...] builds the project in the folder NAME.
with_cmake() {
  cmake -S "$root/tests/consumers/$1" -B "$scratch/$1" -G Ninja -DCMAKE_PREFIX_PATH="$prefix" --no-warn-unused-cli \
    -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON -DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON "${@:2}" &&
    cmake --build "$scratch/$1" && run "$scratch/$1/consumer"
}

# refused_runtime NAME: a project that links kukri::runtime without its libraries must be told which they are.
refused_runtime() {
  cmake -S "$root/tests/consumers/add_subdirectory" -B "$scratch/$1" -G Ninja "$no_nvcc" "${no_libraries[@]}" &&
    ! cmake --build "$scratch/$1" --target consumer &>"$scratch/$1/output" &&
    grep '^error: kukri::runtime needs {fmt} .* and nlohmann-json' "$scratch/$1/output"
}

# with_nvcc NAME [OPTION...]
with_nvcc() {
  "$CUDACXX" -std=c++20 -I"$prefix/include" "${@:2}" "$root/examples/fused_epilogue.cu" -o "$scratch/$1" &&
    run "$scratch/$1"
}

# without_cublas NAME: the command must start without cuBLAS, and so may not ask the loader for it.
without_cublas() { readelf --dynamic "$prefix/bin/kukri" >"$scratch/$1" && ! grep -i cublas "$scratch/$1"; }

# check FUNCTION NAME [OPTION...] runs in the background, one to a core.
check() {
  while (($(jobs -pr | wc -l) >= $(nproc))); do wait -n || true; done
  if "$@" &>"$scratch/$2.log"; then
    echo "$2: ok"
  else
    cat "$scratch/$2.log"
    echo "$2: FAILED" | tee -a "$scratch/failures"
  fi &
}

check with_cmake add_subdirectory "$no_nvcc"
if [[ -d $prefix/include/kukri/emulator ]]; then
  check with_cmake emulated "$no_nvcc" -DCMAKE_DISABLE_FIND_PACKAGE_Boost=ON
  KUKRI_DEVICE=emu check "$prefix/bin/kukri" profile --m=64 --n=64 --k=64
fi
check with_cmake cxx17 "$no_nvcc" -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
check without_cublas no_cublas
check with_cmake two_architectures
check with_cmake fetch_content -DCMAKE_DISABLE_FIND_PACKAGE_boost_context=ON "${no_libraries[@]}"
check refused_runtime runtime_without_libraries
check with_nvcc plain_nvcc -arch=sm_90a
check with_nvcc pytorch_macros -gencode=arch=compute_90a,code=sm_90a --expt-relaxed-constexpr \
  -D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__ -D__CUDA_NO_HALF2_OPERATORS__ \
  -D__CUDA_NO_BFLOAT16_CONVERSIONS__
wait
[[ ! -f $scratch/failures ]]

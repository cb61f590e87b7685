# shellcheck shell=bash
# Sourced by the other scripts: finds the tools, installs the missing ones, and builds.
# It uses the network only to install something.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=$(realpath -m "${KUKRI_BUILD_DIR:-$root/build}")
deps=$root/.deps
PATH=$deps/bin:$PATH
cmake_options=()

cuda_wheels=(
  nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-nvrtc==13.0.88 nvidia-cublas==13.1.0.3
)

say() { echo "kukri: $*" >&2; }

die() {
  say "$@"
  exit 1
}

has() { command -v "$1" >/dev/null; }

# at_least MINIMUM VERSION
at_least() { printf '%s\n' "$1" "$2" | sort --version-sort --check=quiet; }

# one_at_a_time NAME COMMAND...: waits until no other script runs a command under that name. .ci/run runs two at once.
one_at_a_time() {
  mkdir -p "$build_dir"
  flock --close "$build_dir/$1.lock" "${@:2}"
}

apt_install() {
  (($#)) || return 0
  has apt-get || die "please install the equivalents of these Debian packages: $*"
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  say "installing $*"
  one_at_a_time apt "${sudo[@]}" apt-get update -qq
  one_at_a_time apt "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

# Installs into .deps/venv, and leaves the system's Python alone.
pip_install() {
  if [[ ! -x $deps/venv/bin/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv ca-certificates
    one_at_a_time pip python3 -m venv "$deps/venv"
  fi
  say "installing $* into $deps"
  one_at_a_time pip "$deps/venv/bin/pip" install --quiet --disable-pip-version-check --only-binary=:all: "$@"
}

# pip_install_tool PACKAGE COMMAND...
pip_install_tool() {
  pip_install "$1"
  mkdir -p "$deps/bin"
  local tool
  for tool in "${@:2}"; do ln -sf "../venv/bin/$tool" "$deps/bin/$tool"; done
  hash -r
}

# Runs the host compiler on C++ from stdin, in silence, and lets it find what CMake would.
try_compiler() {
  local prefix prefixes flags=()
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do flags+=("-I$prefix/include" "-L$prefix/lib"); done
  "${CXX:-c++}" "${flags[@]}" -x c++ - "$@" &>/dev/null
}

has_header() { printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | try_compiler -E; }

has_library() { try_compiler "-l$1" -o /dev/null <<<'int main() {}'; }

has_gpu() { nvidia-smi --list-gpus &>/dev/null; }

has_cmake() { has cmake && at_least 3.25 "$(cmake --version | sed -n 's/^cmake version //p')"; }

# Whether this nvcc is recent enough and has NVRTC and cuBLAS beside it.
is_usable_nvcc() {
  has "$1" && at_least 12.8 "$("$1" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')" &&
    "$1" -x c++ -E -include nvrtc.h -include cublasLt.h /dev/null &>/dev/null
}

# The wheels share one folder, which lacks only the links that nvcc and the linker look for.
install_cuda() {
  pip_install "${cuda_wheels[@]}"
  local toolkit library
  toolkit=$(echo "$deps"/venv/lib/python*/site-packages/nvidia/cu13)
  ln -sfn lib "$toolkit/lib64"
  for library in "$toolkit"/lib/*.so.*; do ln -sf "${library##*/}" "${library%.so.*}.so"; done
  ln -sfnr "$toolkit" "$deps/cuda"
}

# Sets CUDACXX to the nvcc to use, and CUDAToolkit_ROOT to its toolkit.
require_cuda() {
  local nvcc
  for nvcc in "${CUDACXX:-nvcc}" "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" "$deps/cuda/bin/nvcc"; do
    if is_usable_nvcc "$nvcc"; then break; fi
    nvcc=
  done
  if [[ -z $nvcc ]]; then
    say "found no CUDA toolkit of version 12.8 or later with NVRTC and cuBLAS"
    install_cuda
    nvcc=$deps/cuda/bin/nvcc
  fi
  CUDACXX=$(command -v "$nvcc")
  CUDAToolkit_ROOT=$(realpath -s "$("$nvcc" --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^#\$ TOP=//p')")
  export CUDACXX CUDAToolkit_ROOT
}

require_build_tools() {
  local missing=()
  has "${CXX:-c++}" || missing+=(g++)
  has ninja || missing+=(ninja-build)
  has cmake || missing+=(cmake)
  has_header fmt/format.h || missing+=(libfmt-dev)
  has_header nlohmann/json.hpp || missing+=(nlohmann-json3-dev)
  has_header CLI/CLI.hpp || missing+=(libcli11-dev)
  has_header gmock/gmock.h || missing+=(libgmock-dev)
  # Only the emulator needs Boost, and a machine with a GPU does not go to the network for that alone.
  if ! has_library boost_context && { ((${#missing[@]})) || ! has_gpu; }; then
    missing+=(libboost-context-dev)
    cmake_options+=(-UKUKRI_BUILD_EMULATOR) # A build folder remembers that Boost was missing.
  fi
  apt_install "${missing[@]}"
  has_cmake || pip_install_tool 'cmake>=3.25' cmake ctest
  require_cuda
}

# python_has PYTHON MODULE...
python_has() {
  "$1" -c 'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))' "${@:2}" 2>/dev/null
}

# install_frameworks FOLDER PYTHON_VERSION PYTORCH_VERSION "PIP_REQUIREMENT..." CONDA_PACKAGE...
# conda-forge has a PyTorch without CUDA, where PyPI's comes with gigabytes of NVIDIA's libraries. PyPI has every JAX.
install_frameworks() {
  local action=create requirements
  read -ra requirements <<<"$4"
  [[ ! -d $1/conda-meta ]] || action=install
  say "installing Python, PyTorch and JAX into $1"
  one_at_a_time conda micromamba "$action" --yes --quiet --no-pyc --prefix "$1" --override-channels --channel conda-forge \
    "python=$2" "pytorch=$3=cpu_generic*" pip "${@:5}" >&2
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-compile \
    --only-binary=:all: "${requirements[@]}" >&2
}

# Sets `python` to an interpreter that can build and test the Python package, and has the build make the package.
require_python() {
  local needs=(nanobind numpy pytest tqdm) models=(transformers peft accelerate onnxscript)
  # Only the tests of scripts/report need matplotlib, and a machine with a GPU does not go to the network for that.
  [[ -n ${KUKRI_PYTHON:-} ]] || has_gpu || needs+=(matplotlib)
  if [[ -n ${KUKRI_PYTHON:-} ]]; then
    python=$KUKRI_PYTHON
    python_has "$python" "${needs[@]}" || die "KUKRI_PYTHON is $python, which needs the packages ${needs[*]}"
  elif python_has python3 "${needs[@]}"; then
    python=python3
  elif python_has "$deps/python/bin/python" "${needs[@]}" torch jax "${models[@]}"; then
    python=$deps/python/bin/python
  elif has micromamba && ! has_gpu; then
    install_frameworks "$deps/python" 3.12 '*' "jax ${models[*]}" "${needs[@]/matplotlib/matplotlib-base}"
    python=$deps/python/bin/python
  else
    python=$deps/venv/bin/python
    python_has "$python" "${needs[@]}" || pip_install "${needs[@]}"
  fi
  python_headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [[ -f $python_headers/Python.h ]] || apt_install python3-dev
  python=$("$python" -c 'import sys; print(sys.executable)')
  cmake_options+=(-DKUKRI_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$python")
}

# After require_python: has the tests also run with the oldest PyTorch and JAX that the package accepts, wherever the
# scripts install the frameworks themselves.
require_oldest_frameworks() {
  local torch jax folder
  if [[ $python != "$deps/python/bin/python" || -n ${KUKRI_PYTHON:-} ]] || ! has micromamba; then
    cmake_options+=(-UKUKRI_OLDEST_PYTHON)
    return
  fi
  read -r torch jax < <("$python" -c 'import runpy, sys; print(*runpy.run_path(sys.argv[1])["OLDEST"].values())' \
    "$root/python/kukri/_versions.py")
  folder=$deps/python-torch$torch-jax$jax
  python_has "$folder/bin/python" pytest tqdm torch jax ||
    install_frameworks "$folder" 3.12 "$torch.*" "jax==$jax" numpy pytest tqdm
  cmake_options+=("-DKUKRI_OLDEST_PYTHON=$folder/bin/python")
}

# Builds the named targets, or all of them.
build() {
  local options=(-S "$root" -B "$build_dir" --log-level=WARNING "${cmake_options[@]}")
  [[ -f $build_dir/CMakeCache.txt ]] || options+=(--preset default)
  [[ -z ${KUKRI_WERROR:-} ]] || options+=("-DKUKRI_WERROR=$KUKRI_WERROR")
  # With nothing to change it leaves the folder alone, as tests may be running there.
  if ((${#cmake_options[@]})) || [[ ! -f $build_dir/build.ninja ]] ||
    ! grep -qs "^KUKRI_WERROR:BOOL=${KUKRI_WERROR:-}" "$build_dir/CMakeCache.txt"; then
    one_at_a_time build cmake "${options[@]}" >/dev/null
  fi
  one_at_a_time build cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}" >&2
}

# add_bench(PATH LIBRARY...), where PATH lacks the .cpp
function(add_bench path)
  cmake_path(GET path FILENAME name)
  add_executable(bench_${name} ${path}.cpp)
  target_link_libraries(bench_${name} PRIVATE kukri_warnings ${ARGN})
endfunction()

kukri_optimise_less(-O1)
add_bench(native/first_call kukri::runtime)
if(KUKRI_BUILD_CLI)
  add_bench(native/host_cost kukri::runtime CUDA::cublasLt)
  add_bench(planner/sweep_planner kukri_cli_internal CLI11::CLI11)
  add_bench(planner/fit_planner kukri_runtime_internal fmt::fmt CLI11::CLI11)
  add_bench(planner/planner_features kukri_runtime_internal fmt::fmt CLI11::CLI11)
endif()

add_executable(bench_cutlass_compat native/cutlass_compat.cu)
target_link_libraries(bench_cutlass_compat PRIVATE kukri::cutlass_compat kukri::runtime kukri_warnings)

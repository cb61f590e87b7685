find_package(GTest CONFIG REQUIRED)
kukri_optimise_less(-O1)

add_library(kukri_test_support INTERFACE)
target_include_directories(kukri_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(kukri_test_support INTERFACE kukri_warnings GTest::gmock_main kukri::kukri)
target_compile_definitions(kukri_test_support INTERFACE $<$<BOOL:${KUKRI_BUILD_EMULATOR}>:KUKRI_HAS_EMULATOR>)
# Line numbers, which the emulator's reports need, cost far less than full debug information.
target_compile_options(kukri_test_support INTERFACE
  $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<NOT:$<CONFIG:Debug,RelWithDebInfo>>>:-g1>)

# The precompiled header that all the test programs share.
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(kukri_test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(kukri_test_headers PRIVATE kukri_test_support)
kukri_precompile(kukri_test_headers gmock/gmock.h cuda.h cuda_runtime_api.h random thread)

# Starting CUDA costs a process a second, so a program is one CTest entry. But these compile many kernels one at a time,
# and run as several if there are the cores. The count is odd, since a suite's tests take turns on two devices.
set(sharded runtime_test gemm_matmul_test gemm_groups_test conv_test linalg_test linalg_blas_test linalg_solver_test)
set(long gemm_formula_test gemm_promises_test)  # Each shard of these would compile the same kernels as it sets up.
include(ProcessorCount)
ProcessorCount(cores)
math(EXPR shards "(${cores} / 8) * 2 + 1")
set(KUKRI_TEST_SHARDS ${shards} CACHE STRING "How many processes share each of the longest test programs")

# add_test_program(PROGRAM FOLDER): scripts/test counts the single tests from the reports in test-results/. The folder
# and those above it are the entry's labels, and each has a target such as tests_gemm that builds its programs.
function(add_test_program test folder)
  target_link_libraries(${test} PRIVATE kukri_test_support)
  set(labels)
  while(folder)
    list(APPEND labels ${folder})
    string(REPLACE / _ group tests_${folder})
    if(NOT TARGET ${group})
      add_custom_target(${group})
    endif()
    add_dependencies(${group} ${test})
    cmake_path(GET folder PARENT_PATH folder)
  endwhile()

  set(count 1)
  if(test IN_LIST sharded)
    set(count ${KUKRI_TEST_SHARDS})
  endif()
  math(EXPR last "${count} - 1")
  foreach(shard RANGE ${last})
    set(entry ${test})
    set(environment KUKRI_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
    if(count GREATER 1)
      set(entry ${test}.${shard})
      list(APPEND environment GTEST_TOTAL_SHARDS=${count} GTEST_SHARD_INDEX=${shard})
    endif()
    add_test(NAME ${entry} COMMAND ${test} --gtest_output=xml:${PROJECT_BINARY_DIR}/test-results/${entry}.xml)
    set_tests_properties(${entry} PROPERTIES ENVIRONMENT "${environment}" LABELS "${labels}")
    if(test IN_LIST sharded OR test IN_LIST long)
      set_tests_properties(${entry} PROPERTIES COST 100)  # The longest start first.
    endif()
  endforeach()
endfunction()

# A target's C++ files are one unit, so the headers and GoogleTest's templates are compiled once for all.
function(compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_precompile_headers(${target} REUSE_FROM kukri_test_headers)
endfunction()

function(add_emulated_test_program test folder)
  kukri_add_emulated_executable(${test} ${ARGN})
  target_include_directories(${test} PRIVATE ${PROJECT_SOURCE_DIR})
  compile_together(${test})
  add_test_program(${test} ${folder})
endfunction()

set(gpu_only "/tests/(numeric/[^/]*|arch/timeout_test\\.cu)$")

# Each folder that holds tests is one program, and its .cu files are a second one for the emulator. Its other C++ files
# are a library, which serves the folders inside it too.
file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp *_test.cu)
list(TRANSFORM folders REPLACE "/[^/]*$" "")
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  string(REPLACE / _ name ${folder})
  set(test ${name}_test)
  file(GLOB host_sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  file(GLOB kernel_sources CONFIGURE_DEPENDS ${folder}/*.cu)
  if(folder STREQUAL "emulator")
    if(KUKRI_BUILD_EMULATOR)
      add_emulated_test_program(${test} ${folder} ${host_sources} ${kernel_sources})
    endif()
    continue()
  endif()

  set(portable ${kernel_sources})
  list(FILTER portable EXCLUDE REGEX ${gpu_only})
  if(portable AND KUKRI_BUILD_EMULATOR)
    add_emulated_test_program(${name}_emulated_test ${folder} ${portable})
  endif()
  if(folder STREQUAL "arch")
    # These kernels are tiny, and nvcc spends its time on the headers. It reads them once for all.
    list(REMOVE_ITEM kernel_sources ${portable})
    list(JOIN portable "\"\n#include \"" includes)
    file(CONFIGURE OUTPUT arch_tests.cu CONTENT "#include \"@includes@\"\n" @ONLY)
    list(APPEND kernel_sources ${CMAKE_CURRENT_BINARY_DIR}/arch_tests.cu)
  endif()

  set(libraries kukri_runtime_internal)
  if(folder MATCHES "^cli(/|$)")
    list(APPEND libraries kukri_cli_internal)
  endif()
  cmake_path(GET folder PARENT_PATH parent)
  if(parent)
    string(REPLACE / _ parent ${parent})
    list(APPEND libraries $<TARGET_NAME_IF_EXISTS:${parent}_helpers>)
  endif()
  set(helpers ${host_sources})
  list(FILTER helpers EXCLUDE REGEX "_test\\.cpp$")
  if(helpers)
    list(REMOVE_ITEM host_sources ${helpers})
    add_library(${name}_helpers STATIC ${helpers})
    target_link_libraries(${name}_helpers PUBLIC ${libraries} PRIVATE kukri_test_support)
    compile_together(${name}_helpers)
    set(libraries ${name}_helpers)
  endif()

  add_executable(${test} ${host_sources} ${kernel_sources})
  target_link_libraries(${test} PRIVATE ${libraries})
  if(host_sources)
    compile_together(${test})
    set_source_files_properties(${kernel_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
  add_test_program(${test} ${folder})
endforeach()
set_target_properties(cli_test PROPERTIES UNITY_BUILD OFF)
# It defines a macro ahead of its includes.
set_source_files_properties(c/per_thread_stream_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(gemm_groups_helpers PUBLIC gemm_formula_helpers)
target_link_libraries(c_test PRIVATE conv_helpers linalg_helpers CUDA::cublas)
target_link_libraries(linalg_test PRIVATE $<TARGET_NAME_IF_EXISTS:kukri_emulator_core>)
target_link_libraries(compat_test PRIVATE kukri::cutlass_compat)
if(KUKRI_BUILD_EMULATOR)
  target_link_libraries(compat_emulated_test PRIVATE kukri::cutlass_compat)
endif()

# A process of these compiles only one kernel at a time, but takes seconds to import the frameworks.
if(KUKRI_BUILD_PYTHON)
  function(add_python_test test python)
    add_test(NAME ${test} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND ${python} -m pytest ${ARGN}
      --quiet --junit-xml=${PROJECT_BINARY_DIR}/test-results/${test}.xml)
    set_tests_properties(${test} PROPERTIES
      ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;KUKRI_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
  endfunction()

  # python/test_jax.py is the entry python_jax, and the folder python/conv is python_conv.
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} python/test_*.py)
  list(TRANSFORM scripts REPLACE "^(python/[^/]+)/.*" "\\1")
  list(REMOVE_DUPLICATES scripts)
  foreach(script IN LISTS scripts)
    string(REGEX REPLACE "/(test_)?([^.]+).*" "_\\2" test ${script})
    add_python_test(${test} ${Python_EXECUTABLE} tests/${script})
    set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 5)  # The whole file skipped, for want of a framework.
    list(APPEND python_tests ${test})
  endforeach()

  if(KUKRI_BUILD_EMULATOR)
    add_python_test(python_attention_sm_86 ${Python_EXECUTABLE} tests/python/attention -k "numpy or (cpu and error)")
    add_python_test(python_conv_sm_86 ${Python_EXECUTABLE} tests/python/conv -k "narrow_layers and cpu")
    set_property(TEST python_attention_sm_86 python_conv_sm_86 APPEND PROPERTY ENVIRONMENT KUKRI_EMULATOR_CAPABILITY=86)
  endif()

  # The oldest PyTorch and JAX that the package accepts. These go last, and so find their kernels in the cache.
  if(KUKRI_OLDEST_PYTHON)
    add_python_test(python_oldest_torch ${KUKRI_OLDEST_PYTHON} tests/python --oldest
      -k "(compil or autocast or test_torch.py or test_versions.py) and not jax and not numpy")
    add_python_test(python_oldest_jax ${KUKRI_OLDEST_PYTHON} tests/python --oldest
      -k "test_jax or jit or (test_versions.py and jax)")
    set_tests_properties(python_oldest_torch python_oldest_jax PROPERTIES DEPENDS "${python_tests}")
  endif()
endif()

# Every kernel that the planner has for an older or a smaller GPU, under that GPU's instructions and shared memory.
if(KUKRI_BUILD_EMULATOR)
  set(capabilities 70 75 86 89)
  set(types f16 f32 bf16 e4m3)
  foreach(capability type IN ZIP_LISTS capabilities types)
    set(test emulated_sm_${capability})
    add_test(NAME ${test} COMMAND kukri_cli profile --device=emu --A=${type} --m=150 --n=264 --k=72,75 --sweep)
    set_tests_properties(${test} PROPERTIES
      ENVIRONMENT "KUKRI_EMULATOR_CAPABILITY=${capability};KUKRI_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
  endforeach()
endif()

# A program that holds no sm_90a code must say what to compile it for. Plain 80 and 90 bring PTX, which Hopper can run.
foreach(architecture 80 90)
  set(test wrong_target_sm_${architecture})
  add_executable(${test} ${PROJECT_SOURCE_DIR}/examples/fused_epilogue.cu)
  set_target_properties(${test} PROPERTIES CUDA_ARCHITECTURES ${architecture})
  target_link_libraries(${test} PRIVATE kukri::kukri kukri_warnings)
  add_test(NAME ${test} COMMAND ${test})
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 PASS_REGULAR_EXPRESSION "sm_90a")
endforeach()

# Mistakes that must give one error, with the message that the file's first line expects.
set(compile ${CMAKE_CUDA_COMPILER} -std=c++20 -gencode=arch=compute_90a,code=sm_90a -I${PROJECT_SOURCE_DIR}/include
  -I${PROJECT_SOURCE_DIR}/compat/include -c)
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND compile -ccbin=${CMAKE_CUDA_HOST_COMPILER})
endif()
file(GLOB mistakes CONFIGURE_DEPENDS must_fail/*.cu)
foreach(source IN LISTS mistakes)
  cmake_path(GET source STEM name)
  add_test(NAME must_fail_${name}
    COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/must_fail/expect-one-error.sh ${source} ${compile})
endforeach()

# On Hopper, a CUTLASS program without sm_90a code is served by the runtime, or else refused or warned.
function(add_cutlass_target test architecture library expected)
  add_executable(${test} consumers/cutlass_targets.cu)
  set_target_properties(${test} PROPERTIES CUDA_ARCHITECTURES ${architecture})
  target_link_libraries(${test} PRIVATE kukri::cutlass_compat ${library} kukri_warnings)
  add_test(NAME ${test} COMMAND ${test})
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 PASS_REGULAR_EXPRESSION ${expected})
endfunction()
add_cutlass_target(cutlass_sm_75 75 "" "-arch=sm_90a")
add_cutlass_target(cutlass_sm_90_with_runtime 90 kukri::runtime "Success: right, by the runtime")
list(TRANSFORM compile REPLACE "^-gencode.*" -arch=sm_90)
add_test(NAME cutlass_sm_90_warns COMMAND ${compile} ${CMAKE_CURRENT_SOURCE_DIR}/consumers/cutlass_targets.cu -o /dev/null)
set_tests_properties(cutlass_sm_90_warns PROPERTIES PASS_REGULAR_EXPRESSION "warning[^\n]*-arch=sm_90a")

# For scripts/check-toolkits.
add_executable(list_kernels toolkits/list_kernels.cpp)
target_include_directories(list_kernels PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(list_kernels PRIVATE kukri_runtime_internal kukri_warnings)

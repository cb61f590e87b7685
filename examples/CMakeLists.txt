enable_language(C)
kukri_optimise_less(-O1)

# add_example_test(PROGRAM [PROPERTY VALUE]...)
function(add_example_test program)
  if(KUKRI_BUILD_TESTS)
    add_test(NAME ${program} COMMAND ${program})
    set_tests_properties(${program} PROPERTIES ENVIRONMENT KUKRI_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache ${ARGN})
  endif()
endfunction()

# Each file is a program. The .cu files and first_layout use the headers, and the others call the runtime.
file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp *.cu)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set(example example_${name})
  set(compat $<$<STREQUAL:${name},cutlass_gemm>:kukri::cutlass_compat>)
  if(source MATCHES "\\.cu$" AND KUKRI_BUILD_EMULATOR)
    kukri_add_emulated_executable(${example}_emulated ${source})
    target_link_libraries(${example}_emulated PRIVATE ${compat} kukri_warnings)
    add_example_test(${example}_emulated)
  endif()
  if(name STREQUAL "deadlock")
    continue()  # It would hang a GPU.
  endif()

  add_executable(${example} ${source})
  if(source MATCHES "\\.cu$" OR name STREQUAL "first_layout")
    target_link_libraries(${example} PRIVATE kukri::kukri ${compat} kukri_warnings)
  else()
    target_link_libraries(${example} PRIVATE kukri::runtime kukri_warnings)
    if(KUKRI_BUILD_TESTS AND KUKRI_BUILD_EMULATOR)
      add_test(NAME ${example}_emulated COMMAND ${example})
      set_tests_properties(${example}_emulated PROPERTIES
        ENVIRONMENT "KUKRI_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache;KUKRI_DEVICE=emu")
    endif()
  endif()
  add_example_test(${example} SKIP_RETURN_CODE 77)  # There is no GPU.
endforeach()

set_target_properties(example_call_from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(example_call_from_c PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${KUKRI_WERROR}>:-Werror>)

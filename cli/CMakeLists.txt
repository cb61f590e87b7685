# The tool times CUDA graphs, so the speed of its own code does not count. The references, which loop on the host for
# the emulator, are the exception: those are the .cu files and one more.
kukri_optimise_less(-O1)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
list(FILTER sources EXCLUDE REGEX "/commands/main\\.cpp$")
add_library(kukri_cli_internal STATIC ${sources})
target_link_libraries(kukri_cli_internal
  PUBLIC kukri_runtime_internal fmt::fmt
  PRIVATE kukri_warnings CLI11::CLI11 ${CMAKE_DL_LIBS})
kukri_precompile(kukri_cli_internal fmt/format.h cuda_runtime_api.h)
target_compile_options(kukri_cli_internal PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
set_source_files_properties(ops/linalg/check.cpp PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>
  SKIP_PRECOMPILE_HEADERS ON)
# A folder's C++ files read the same headers, so each folder is one unit.
set_target_properties(kukri_cli_internal PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
list(FILTER sources INCLUDE REGEX "\\.cpp$")
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
# The runtime compiles for whichever GPU it finds, so the tool's own kernels carry PTX that any GPU can run.
set_target_properties(kukri_cli_internal PROPERTIES CUDA_ARCHITECTURES "75-virtual;90-real")

# The baselines are loaded at run time, so the build needs only their headers. cuDNN's come from CUDNN_ROOT, the toolkit, or
# NVIDIA's wheel.
find_path(KUKRI_CUDNN_INCLUDE_DIR cudnn_graph.h
  HINTS ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
if(NOT KUKRI_CUDNN_INCLUDE_DIR)
  execute_process(COMMAND python3 -c "import nvidia.cudnn as wheel; print(*wheel.__path__, sep=';')"
    OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_path(KUKRI_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${wheel} PATH_SUFFIXES include)
endif()
if(KUKRI_CUDNN_INCLUDE_DIR)
  message(STATUS "Found cuDNN's headers: ${KUKRI_CUDNN_INCLUDE_DIR}")
  target_include_directories(kukri_cli_internal SYSTEM PRIVATE ${KUKRI_CUDNN_INCLUDE_DIR})
  find_library(KUKRI_CUDNN_LIBRARY libcudnn.so.9 HINTS ${KUKRI_CUDNN_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64)
  if(KUKRI_CUDNN_LIBRARY)
    target_compile_definitions(kukri_cli_internal PRIVATE KUKRI_CUDNN_LIBRARY="${KUKRI_CUDNN_LIBRARY}")
  endif()
else()
  message(STATUS "No cuDNN 9 headers: kukri profile will time convolutions without a peer")
endif()

# The runtime's objects come first, so that the linker keeps its optimised copies of the templates that both instantiate.
# A solver's time includes the host's work between its launches.
add_executable(kukri_cli commands/main.cpp $<TARGET_OBJECTS:kukri_runtime_internal>)
set_target_properties(kukri_cli PROPERTIES OUTPUT_NAME kukri)
target_link_libraries(kukri_cli PRIVATE kukri_cli_internal kukri_warnings)

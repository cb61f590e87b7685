# The tool times CUDA graphs, so the speed of its own code does not count.
kukri_optimise_less(-O0)

add_library(kukri_cli_internal STATIC
  autotune.cpp bench.cpp blas_peer.cpp case.cpp case_file.cpp case_flags.cpp case_text.cpp check.cpp compile.cpp
  config_text.cpp conv_peer.cpp conv_plan.cpp conv_shape.cpp conv_text.cpp csv.cpp cublas_library.cpp cudnn_library.cpp
  explain.cpp flags.cpp host_check.cpp info.cpp inputs.cpp kernels.cu layout.cpp layout_catalog.cpp layout_picture.cpp
  operands.cpp peer.cpp plan.cpp profile.cpp report.cpp request_flags.cpp routine_bench.cpp routine_check.cpp
  routine_inputs.cpp routine_operands.cpp routine_peer.cpp routine_plan.cpp routine_shape.cpp routine_text.cpp
  shared_library.cpp sheet.cpp site.cpp solver_peer.cpp target.cpp text.cpp timing.cpp tolerance.cpp tune.cpp)
target_link_libraries(kukri_cli_internal
  PUBLIC kukri_runtime_internal fmt::fmt
  PRIVATE kukri_warnings CLI11::CLI11 ${CMAKE_DL_LIBS})
kukri_precompile(kukri_cli_internal fmt/format.h cuda_runtime_api.h)
# The references on the host are the exception.
set_source_files_properties(host_check.cpp routine_check.cpp PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>
  SKIP_PRECOMPILE_HEADERS ON)
# The runtime compiles for whichever GPU it finds, so the tool's own kernels carry PTX that any GPU can run.
set_target_properties(kukri_cli_internal PROPERTIES CUDA_ARCHITECTURES "75-virtual;90-real")

# The peers are loaded at run time, so the build needs only their headers. cuDNN's come from CUDNN_ROOT, the toolkit, or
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

add_executable(kukri_cli main.cpp)
set_target_properties(kukri_cli PROPERTIES OUTPUT_NAME kukri)
target_link_libraries(kukri_cli PRIVATE kukri_cli_internal kukri_warnings)

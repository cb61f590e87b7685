cmake_minimum_required(VERSION 3.25)
project(add_subdirectory LANGUAGES CXX)

# The runtime must build, and serve this project, with a per-thread default stream in force for both.
add_compile_definitions(CUDA_API_PER_THREAD_DEFAULT_STREAM)
add_subdirectory(../../.. kukri)

add_executable(consumer ../../../examples/call_matmul.cpp)
target_link_libraries(consumer PRIVATE kukri::runtime)

if(TARGET kukri::emulator)
  kukri_add_emulated_executable(emulated ../../../examples/fused_epilogue.cu)
  add_custom_command(TARGET emulated POST_BUILD COMMAND emulated)
endif()

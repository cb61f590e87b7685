cmake_minimum_required(VERSION 3.25)
project(emulated LANGUAGES CXX)

find_package(kukri REQUIRED)

kukri_add_emulated_executable(consumer ../../../examples/fused_epilogue.cu)

kukri_add_emulated_executable(migrated ../../../examples/cutlass_gemm.cu)
target_link_libraries(migrated PRIVATE kukri::cutlass_compat)
add_custom_command(TARGET migrated POST_BUILD COMMAND migrated)

kukri_optimise_less(-O2)

find_package(Threads REQUIRED)

set(include_dir ${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${include_dir}/*.hpp ${include_dir}/*.h)
list(FILTER headers EXCLUDE REGEX "/include/kukri/testing[/.]")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(KUKRI_BUILD_EMULATOR)
  file(GLOB_RECURSE emulator_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/emulator/include/*.hpp)
  list(APPEND headers ${emulator_headers})
else()
  list(FILTER sources EXCLUDE REGEX "/(emulator_platform|host_compiler|process)\\.cpp$")
endif()

set(embed_script ${PROJECT_SOURCE_DIR}/cmake/embed-headers.cmake)
add_custom_command(OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -DOUTPUT=embedded.cpp -P ${embed_script}
  DEPENDS ${headers} ${embed_script}
  COMMENT "Embedding kukri's headers"
  VERBATIM)

# The whole runtime with its private headers, for the command-line tool and the tests.
add_library(kukri_runtime_internal STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
set_target_properties(kukri_runtime_internal PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD ON
  UNITY_BUILD_MODE GROUP)
# A folder's files read the same headers, and header-only {fmt} takes seconds to compile. So each folder is one unit.
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
# nlohmann-json is slow to optimise, and a tuning file is read once.
set_source_files_properties(exec/tuning_file.cpp ops/registry.cpp PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)
list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_include_dir)
target_compile_definitions(kukri_runtime_internal PUBLIC
  KUKRI_VERSION="${PROJECT_VERSION}"
  KUKRI_TOOLKIT_INCLUDE_DIR="${toolkit_include_dir}")
# The library has entry points for callers with either default stream, whichever a parent project builds with.
target_compile_options(kukri_runtime_internal PRIVATE -UCUDA_API_PER_THREAD_DEFAULT_STREAM)
target_include_directories(kukri_runtime_internal PUBLIC ${PROJECT_SOURCE_DIR})
# NVRTC goes by its path because the target CUDA::nvrtc brings in libcuda, and the runtime must load without a driver.
target_link_libraries(kukri_runtime_internal
  PUBLIC kukri::kukri CUDA::cudart Threads::Threads
  PRIVATE ${CUDA_nvrtc_LIBRARY} ${CMAKE_DL_LIBS} fmt::fmt-header-only nlohmann_json::nlohmann_json kukri_warnings)
if(KUKRI_BUILD_EMULATOR)
  target_compile_definitions(kukri_runtime_internal PRIVATE KUKRI_HAS_EMULATOR)
  target_link_libraries(kukri_runtime_internal PRIVATE kukri_emulator_core)
endif()
# NVRTC opens its builtins library by name. The loader then searches our RPATH, but would not search a RUNPATH.
target_link_options(kukri_runtime_internal INTERFACE LINKER:--disable-new-dtags)

# The same objects as libkukri.so, which exports only what is marked KUKRI_EXPORT.
add_library(kukri_runtime SHARED $<TARGET_OBJECTS:kukri_runtime_internal>)
add_library(kukri::runtime ALIAS kukri_runtime)
set_target_properties(kukri_runtime PROPERTIES
  OUTPUT_NAME kukri
  EXPORT_NAME runtime
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(kukri_runtime INTERFACE cxx_std_17)
target_compile_definitions(kukri_runtime INTERFACE KUKRI_RUNTIME_LINKED)  # For the CUTLASS layer.
target_include_directories(kukri_runtime INTERFACE $<BUILD_INTERFACE:${include_dir}>)
target_link_libraries(kukri_runtime PUBLIC CUDA::cudart PRIVATE kukri_runtime_internal)
target_link_options(kukri_runtime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# A project that uses only the headers does not wait for the runtime to compile.
if(NOT PROJECT_IS_TOP_LEVEL AND NOT KUKRI_INSTALL)
  set_target_properties(kukri_runtime kukri_runtime_internal PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

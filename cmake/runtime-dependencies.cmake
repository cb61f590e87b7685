# Finds what kukri::runtime is built from, unless the parent project already has it.
#
# A project that uses only the headers needs none of it. So where a subproject lacks something, kukri::runtime becomes a
# target that fails the build of whatever links it, and KUKRI_BUILD_RUNTIME is turned off.

if(NOT TARGET fmt::fmt-header-only)
  find_package(fmt QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.11 QUIET)
endif()

block(PROPAGATE KUKRI_BUILD_RUNTIME)
  set(missing "")
  if(NOT TARGET fmt::fmt-header-only)
    list(APPEND missing "{fmt} (libfmt-dev)")
  endif()
  if(NOT TARGET nlohmann_json::nlohmann_json)
    list(APPEND missing "nlohmann-json 3.11 or later (nlohmann-json3-dev)")
  endif()
  if(NOT CUDA_nvrtc_LIBRARY)
    list(APPEND missing "NVRTC (in ${CUDAToolkit_LIBRARY_DIR})")
  endif()

  if(missing)
    list(JOIN missing " and " missing)
    set(reason "kukri::runtime needs ${missing}, which CMake did not find")
    if(PROJECT_IS_TOP_LEVEL OR KUKRI_INSTALL OR KUKRI_BUILD_CLI OR KUKRI_BUILD_EXAMPLES OR KUKRI_BUILD_PYTHON)
      message(FATAL_ERROR "${reason}. Install what is missing, or set KUKRI_BUILD_RUNTIME=OFF for the headers alone.")
    endif()
    message(STATUS "${reason}. The header-only kukri::kukri does not.")
    add_custom_target(kukri_runtime_is_missing
      COMMAND ${CMAKE_COMMAND} -E echo "error: ${reason}. Install what is missing, and run CMake again."
      COMMAND ${CMAKE_COMMAND} -E false
      VERBATIM)
    add_library(kukri_runtime INTERFACE)
    add_library(kukri::runtime ALIAS kukri_runtime)
    add_dependencies(kukri_runtime kukri_runtime_is_missing)
    set(KUKRI_BUILD_RUNTIME OFF)
  endif()
endblock()

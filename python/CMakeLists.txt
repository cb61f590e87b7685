kukri_optimise_less(-O2)

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# nanobind uses the stable ABI from Python 3.12 on, if there is this target. FindPython has it only from CMake 3.26 on,
# and on Linux it is the same as the ordinary one.
if(NOT TARGET Python::SABIModule)
  add_library(Python::SABIModule INTERFACE IMPORTED)
  target_link_libraries(Python::SABIModule INTERFACE Python::Module)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(kukri_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN kukri ${sources})
target_link_libraries(kukri_python PRIVATE kukri_runtime_internal kukri_warnings)
# Another copy of the runtime in the process, such as libkukri.so, must not stand in for parts of this one.
target_link_options(kukri_python PRIVATE LINKER:--exclude-libs,ALL)
set(package ${CMAKE_CURRENT_BINARY_DIR}/kukri)
set_target_properties(kukri_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON)

if(NOT SKBUILD)
  # Python would prefer a module that an earlier build made for its own version.
  get_target_property(suffix kukri_python SUFFIX)
  file(GLOB outdated ${package}/_core.*.so)
  list(REMOVE_ITEM outdated ${package}/_core${suffix})
  if(outdated)
    file(REMOVE ${outdated})
  endif()

  # Links make build/python a folder for PYTHONPATH, in which an edit needs no new build.
  file(MAKE_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS kukri/*)
  list(FILTER modules EXCLUDE REGEX __pycache__)
  foreach(path IN LISTS modules ITEMS ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/bin)
    cmake_path(GET path FILENAME name)
    file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
  endforeach()
  return()
endif()

# NVIDIA's wheels, which the package depends on, lie beside it. They are of CUDA 13, so a build with any other toolkit
# loads that toolkit's libraries.
set(cuda_libraries $ORIGIN/../nvidia/cu13/lib)
if(NOT CUDAToolkit_VERSION_MAJOR EQUAL 13)
  set(cuda_libraries ${CUDAToolkit_LIBRARY_DIR})
endif()
set(search_path $ORIGIN ${cuda_libraries})
set_target_properties(kukri_python PROPERTIES INSTALL_RPATH "${search_path}")
install(TARGETS kukri_python DESTINATION kukri)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION kukri)

if(TARGET kukri_cli)
  # The wheel's user has no libfmt.so.
  target_compile_definitions(kukri_cli_internal PUBLIC FMT_HEADER_ONLY)
  target_link_options(kukri_cli PRIVATE LINKER:--as-needed)
  list(TRANSFORM search_path REPLACE "^\\$ORIGIN" "$ORIGIN/..")
  set_target_properties(kukri_cli PROPERTIES INSTALL_RPATH "${search_path}")
  install(TARGETS kukri_cli DESTINATION kukri/bin)
endif()
if(TARGET kukri_emulator_core)
  # A wheel cannot hold links, so the file has the name that the loader asks for.
  set_property(TARGET kukri_emulator_core PROPERTY VERSION)
  set_target_properties(kukri_emulator_core PROPERTIES INSTALL_RPATH "")
  install(TARGETS kukri_emulator_core LIBRARY DESTINATION kukri NAMELINK_SKIP)
endif()

add_library(kukri_cutlass_compat INTERFACE)
add_library(kukri::cutlass_compat ALIAS kukri_cutlass_compat)
set_target_properties(kukri_cutlass_compat PROPERTIES EXPORT_NAME cutlass_compat)
target_link_libraries(kukri_cutlass_compat INTERFACE kukri::kukri)

# Installed in a folder of its own, so that it stands in for CUTLASS only in the programs that ask for it.
set(installed ${CMAKE_INSTALL_INCLUDEDIR}/kukri-compat)
target_include_directories(kukri_cutlass_compat INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${installed}>)
if(KUKRI_INSTALL)
  install(DIRECTORY include/cutlass DESTINATION ${installed})
endif()

# libdpuforge.so, which `find_package(dpuforge)` offers as dpuforge::runtime.
add_library(dpuforge_library SHARED custom_ops.cc runner.cc)
target_link_libraries(dpuforge_library PRIVATE dpuforge_runtime)
target_include_directories(dpuforge_library PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(dpuforge_library INTERFACE cxx_std_17)
target_link_options(dpuforge_library PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(dpuforge_library PROPERTIES
  OUTPUT_NAME dpuforge EXPORT_NAME runtime LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

include(CMakePackageConfigHelpers)
write_basic_package_version_file(dpuforge-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS dpuforge_library EXPORT dpuforge DESTINATION lib ${DPUFORGE_RUNTIME_PART})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include ${DPUFORGE_RUNTIME_PART})
install(EXPORT dpuforge NAMESPACE dpuforge:: FILE dpuforge-config.cmake
  DESTINATION lib/cmake/dpuforge ${DPUFORGE_RUNTIME_PART})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dpuforge-config-version.cmake
  DESTINATION lib/cmake/dpuforge ${DPUFORGE_RUNTIME_PART})

# Ends the install rules of what a board needs. A wheel has its own rules and leaves these out.
set(DPUFORGE_RUNTIME_PART COMPONENT runtime)
if(SKBUILD)
  list(APPEND DPUFORGE_RUNTIME_PART EXCLUDE_FROM_ALL)
endif()

# Declares the static library dpuforge_<name>. Without SOURCES, it has every .cc file in and under
# its folder. USES names our libraries below it; HOT marks one whose loops should be vectorised.
function(dpuforge_library name)
  cmake_parse_arguments(ARG "HOT" "" "SOURCES;USES;PUBLIC;PRIVATE" ${ARGN})
  if(NOT ARG_SOURCES)
    file(GLOB_RECURSE ARG_SOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  endif()
  add_library(dpuforge_${name} STATIC ${ARG_SOURCES})
  list(TRANSFORM ARG_USES PREPEND dpuforge_)
  target_include_directories(dpuforge_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(dpuforge_${name} PUBLIC ${ARG_USES} ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_HOT)
    target_compile_options(dpuforge_${name} PRIVATE $<$<CONFIG:Release,None>:-O3>)
  endif()
endfunction()

# Declares libdpuforge_<name>.so, and puts it where base/module.h looks for it: in the build tree,
# in an installation, and in a wheel.
function(dpuforge_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PRIVATE" ${ARGN})
  add_library(dpuforge_${name} MODULE ${ARG_SOURCES})
  target_link_libraries(dpuforge_${name} PRIVATE dpuforge_base ${ARG_PRIVATE})
  set_target_properties(dpuforge_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dpuforge)
  if(SKBUILD)
    install(TARGETS dpuforge_${name} DESTINATION dpuforge)
    install(TARGETS dpuforge_${name} DESTINATION ${SKBUILD_DATA_DIR}/lib/dpuforge)
  endif()
  install(TARGETS dpuforge_${name} DESTINATION lib/dpuforge ${DPUFORGE_RUNTIME_PART})
endfunction()

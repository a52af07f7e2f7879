# Declares the static library dpuforge_<name>. USES names our libraries below it; HOT marks one
# whose loops should be vectorised.
function(dpuforge_library name)
  cmake_parse_arguments(ARG "HOT" "" "SOURCES;USES;PUBLIC;PRIVATE" ${ARGN})
  add_library(dpuforge_${name} STATIC ${ARG_SOURCES})
  list(TRANSFORM ARG_USES PREPEND dpuforge_)
  target_include_directories(dpuforge_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(dpuforge_${name} PUBLIC ${ARG_USES} ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_HOT)
    target_compile_options(dpuforge_${name} PRIVATE $<$<CONFIG:Release>:-O3>)
  endif()
endfunction()

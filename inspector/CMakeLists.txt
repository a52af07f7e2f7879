# The report's three files become one string in page.cc.
foreach(kind html css js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/report.${kind})
  file(READ page/report.${kind} ${kind})
endforeach()
string(CONFIGURE "${html}" html @ONLY)
file(CONFIGURE OUTPUT report.inc CONTENT "R\"page(@html@)page\"\n" @ONLY)

dpuforge_library(inspector
  USES compiler quantizer
  PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(dpuforge_inspector PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

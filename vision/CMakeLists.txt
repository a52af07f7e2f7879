dpuforge_library(vision HOT
  USES op_registry
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE stb)

# Labels are drawn in a font that is built in, since a board may have none.
find_file(DPUFORGE_FONT DejaVuSans.ttf REQUIRED NO_CMAKE_FIND_ROOT_PATH
  PATHS /usr/share/fonts PATH_SUFFIXES truetype/dejavu dejavu dejavu-sans-fonts TTF)
set_source_files_properties(lettering.cc PROPERTIES COMPILE_DEFINITIONS
  "DPUFORGE_FONT=\"${DPUFORGE_FONT}\"")
target_link_libraries(dpuforge_vision PRIVATE utf8cpp)

# Its licence asks for this notice wherever it goes.
find_file(DPUFORGE_FONT_NOTICE NAMES copyright LICENSE NO_CMAKE_FIND_ROOT_PATH NO_DEFAULT_PATH
  PATHS /usr/share/doc/fonts-dejavu-core /usr/share/licenses/dejavu-sans-fonts /usr/share/licenses/ttf-dejavu)
if(DPUFORGE_FONT_NOTICE)
  install(FILES ${DPUFORGE_FONT_NOTICE} RENAME DejaVuSans
    DESTINATION share/doc/dpuforge-runtime/licenses ${DPUFORGE_RUNTIME_PART})
  if(SKBUILD)
    install(FILES ${DPUFORGE_FONT_NOTICE} RENAME DejaVuSans DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  endif()
endif()

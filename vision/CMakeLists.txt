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

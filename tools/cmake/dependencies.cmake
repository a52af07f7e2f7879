find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(gflags REQUIRED)
find_package(nlohmann_json REQUIRED)
if(CMAKE_CROSSCOMPILING)  # A board's kit has only the lite runtime, which is all that we link.
  find_library(Protobuf_LIBRARY protobuf-lite REQUIRED)
endif()
find_package(Protobuf REQUIRED)

# Makes `target` from a header and libraries. The CMake files that come with OpenCV, libzip and
# libxir fail unless parts that we do not use are installed too. An OPTIONAL target does not exist
# if a part is missing. PREFIX is one more place to look.
function(dpuforge_import target header)
  cmake_parse_arguments(ARG "OPTIONAL" "PREFIX" "LIBRARIES;PATH_SUFFIXES" ${ARGN})
  if(NOT ARG_OPTIONAL)
    set(required REQUIRED)
  endif()
  list(APPEND CMAKE_PREFIX_PATH ${ARG_PREFIX})
  find_path(${target}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARG_PATH_SUFFIXES} ${required})
  foreach(library ${ARG_LIBRARIES})
    find_library(${library}_LIBRARY ${library} ${required})
    list(APPEND found ${${library}_LIBRARY})
  endforeach()
  if(NOT "${${target}_INCLUDE_DIR};${found}" MATCHES "NOTFOUND")
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${target} INTERFACE ${${target}_INCLUDE_DIR})
    target_link_libraries(${target} INTERFACE ${found})
  endif()
endfunction()

dpuforge_import(utf8cpp utf8.h PATH_SUFFIXES utf8cpp)
dpuforge_import(openblas cblas.h LIBRARIES openblas PATH_SUFFIXES openblas)
dpuforge_import(libcsv csv.h LIBRARIES csv)
dpuforge_import(libexif libexif/exif-data.h LIBRARIES exif)
dpuforge_import(libjpeg jpeglib.h LIBRARIES jpeg)
# Debian keeps the header that describes the build in a folder for each processor.
find_path(libjpeg_CONFIG_DIR jconfig.h REQUIRED)
target_include_directories(libjpeg INTERFACE ${libjpeg_CONFIG_DIR})
# A static library must be followed by those that it uses.
dpuforge_import(libpng png.h LIBRARIES png16 z PATH_SUFFIXES libpng16)
dpuforge_import(libutf8proc utf8proc.h LIBRARIES utf8proc)
dpuforge_import(libwebpmux webp/mux.h LIBRARIES webpmux webp)
find_library(sharpyuv_LIBRARY sharpyuv)  # A part of libwebp from 1.3 on.
if(sharpyuv_LIBRARY)
  target_link_libraries(libwebpmux INTERFACE ${sharpyuv_LIBRARY})
endif()
dpuforge_import(libtiff tiffio.h LIBRARIES tiff jpeg z)
dpuforge_import(libyaml yaml-cpp/yaml.h LIBRARIES yaml-cpp)
dpuforge_import(stb stb_truetype.h PATH_SUFFIXES stb)
dpuforge_import(libzip zip.h LIBRARIES zip z)
if(DPUFORGE_RUNTIME_ONLY)
  return()
endif()

dpuforge_import(flatbuffers flatbuffers/flatbuffers.h)

# Before version 0.5, as on Ubuntu 22.04, glog has no CMake files.
find_package(glog QUIET)
if(NOT glog_FOUND)
  dpuforge_import(glog glog/logging.h LIBRARIES glog)
  add_library(glog::glog ALIAS glog)
endif()

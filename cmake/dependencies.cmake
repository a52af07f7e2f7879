find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(gflags REQUIRED)
find_package(nlohmann_json REQUIRED)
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

dpuforge_import(openblas cblas.h LIBRARIES openblas PATH_SUFFIXES openblas)
if(NOT DPUFORGE_RUNTIME_ONLY)
  dpuforge_import(libzip zip.h LIBRARIES zip)
endif()
# Before version 0.5, as on Ubuntu 22.04, glog has no CMake files.
find_package(glog QUIET)
if(NOT glog_FOUND)
  dpuforge_import(glog glog/logging.h LIBRARIES glog)
  add_library(glog::glog ALIAS glog)
endif()
dpuforge_import(opencv opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4
  LIBRARIES opencv_core opencv_imgproc opencv_imgcodecs)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(glog REQUIRED)
find_package(gflags REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)

# Makes `target` from a header and libraries. The CMake files that come with OpenCV, libzip and
# libxir fail unless parts that we do not use are installed too.
function(dpuforge_import target header)
  cmake_parse_arguments(ARG "" "" "LIBRARIES;PATH_SUFFIXES" ${ARGN})
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  find_path(${target}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARG_PATH_SUFFIXES} REQUIRED)
  target_include_directories(${target} INTERFACE ${${target}_INCLUDE_DIR})
  foreach(library ${ARG_LIBRARIES})
    find_library(${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(${target} INTERFACE ${${library}_LIBRARY})
  endforeach()
endfunction()

dpuforge_import(openblas cblas.h LIBRARIES openblas PATH_SUFFIXES openblas)
dpuforge_import(libzip zip.h LIBRARIES zip)
dpuforge_import(opencv opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4
  LIBRARIES opencv_core opencv_imgproc opencv_imgcodecs)

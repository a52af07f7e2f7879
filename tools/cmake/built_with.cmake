# Sets `built_with` to the compiler and the libraries of this build, for `dpuforge --version`.
set(built_with
  "${CMAKE_CXX_COMPILER_ID} C++ ${CMAKE_CXX_COMPILER_VERSION} for ${CMAKE_SYSTEM_PROCESSOR}"
  "Protobuf ${Protobuf_VERSION}" "fmt ${fmt_VERSION}" "gflags ${gflags_VERSION}"
  "nlohmann-json ${nlohmann_json_VERSION}")
if(glog_VERSION)
  list(APPEND built_with "glog ${glog_VERSION}")
endif()

# Of a library without CMake files: the numbers in the lines of its header that match.
function(dpuforge_built_with name header pattern)
  if(EXISTS ${header})
    file(STRINGS ${header} lines REGEX "${pattern}")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(JOIN numbers . version)
    set(built_with ${built_with} "${name} ${version}" PARENT_SCOPE)
  endif()
endfunction()

dpuforge_built_with(OpenBLAS ${openblas_INCLUDE_DIR}/openblas_config.h "define OPENBLAS_VERSION")
dpuforge_built_with(OpenCV ${opencv_video_INCLUDE_DIR}/opencv2/core/version.hpp
  "define CV_VERSION_(MAJOR|MINOR|REVISION)")
dpuforge_built_with(libzip ${libzip_INCLUDE_DIR}/zipconf.h "define LIBZIP_VERSION ")
if(TARGET opencv_video)
  list(APPEND built_with "video input")
endif()
list(JOIN built_with ", " built_with)

cmake_minimum_required(VERSION 3.16)
project(samples LANGUAGES CXX)

find_package(dpuforge REQUIRED)
# find_package(OpenCV) would demand all of OpenCV.
find_path(OPENCV_HEADERS opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4)

foreach(sample classify detect)
  add_executable(${sample} ${sample}.cc)
  target_include_directories(${sample} SYSTEM PRIVATE ${OPENCV_HEADERS})
  target_link_libraries(${sample} PRIVATE dpuforge::runtime opencv_core opencv_imgcodecs)
endforeach()

cmake_minimum_required(VERSION 3.16)
project(classify LANGUAGES CXX)

find_package(dpuforge REQUIRED)
# find_package(OpenCV) would demand all of OpenCV.
find_path(OPENCV_HEADERS opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4)

add_executable(classify classify.cc)
target_include_directories(classify SYSTEM PRIVATE ${OPENCV_HEADERS})
target_link_libraries(classify PRIVATE dpuforge::runtime opencv_core opencv_imgcodecs)

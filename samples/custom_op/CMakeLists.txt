cmake_minimum_required(VERSION 3.16)
project(cost_volume CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# A plugin needs <dpuforge/plugin.h>, and links nothing.
add_library(cost_volume MODULE kernel.cc)
target_compile_features(cost_volume PRIVATE cxx_std_17)
target_include_directories(cost_volume PRIVATE ../../include)

cmake_minimum_required(VERSION 3.25)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(dpuforge VERSION ${version} LANGUAGES CXX)

option(DPUFORGE_TESTS "Build the C++ tests" OFF)
option(DPUFORGE_PYTHON "Build the Python module" OFF)
option(DPUFORGE_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# -O3 is kept for the libraries that compute; elsewhere it only slows the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# Without contraction, folded weights are the same on every processor.
add_compile_options(-Wall -Wextra -ffp-contract=off $<$<BOOL:${DPUFORGE_WERROR}>:-Werror>)
# GCC 12 reports overlaps that cannot happen inside std::string and std::vector.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

include(cmake/dependencies.cmake)
include(cmake/libraries.cmake)

foreach(folder base xir dpu simulator op_registry runtime passes frontend quantizer compiler cli)
  add_subdirectory(${folder})
endforeach()
if(DPUFORGE_PYTHON)
  add_subdirectory(python)
endif()
if(DPUFORGE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

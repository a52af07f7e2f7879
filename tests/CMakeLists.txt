find_package(GTest REQUIRED)
find_package(OpenSSL REQUIRED)
dpuforge_import(amd_xir xir/graph/graph.hpp OPTIONAL LIBRARIES xir unilog)

file(GLOB sources CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC ${sources})
target_compile_options(test_support PRIVATE -O1)
target_link_libraries(test_support PUBLIC
  dpuforge_compiler dpuforge_frontend dpuforge_quantizer dpuforge_runtime_self_test
  GTest::gmock_main OpenSSL::Crypto nlohmann_json::nlohmann_json)

# Each folder's tests are a program and a ctest label of their own:
#   cmake --build build --target compiler_tests && ctest --test-dir build -L compiler -j 8
include(GoogleTest)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cc)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders board)
foreach(folder ${folders})
  file(GLOB sources ${folder}/*_test.cc)
  add_executable(${folder}_tests ${sources})
  target_compile_options(${folder}_tests PRIVATE -O1)
  target_link_libraries(${folder}_tests PRIVATE test_support)
  gtest_discover_tests(${folder}_tests DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${folder})
endforeach()
target_compile_definitions(runtime_tests PRIVATE TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/runtime")

# AMD's library aborts on what it dislikes, so it runs in a program of its own.
if(TARGET amd_xir)
  add_executable(xir_oracle xir/xir_oracle.cc)
  target_link_libraries(xir_oracle PRIVATE amd_xir glog::glog)
  add_dependencies(compiler_tests xir_oracle)
  set(xir_oracle $<TARGET_FILE:xir_oracle>)
endif()
target_compile_definitions(compiler_tests PRIVATE XIR_ORACLE="${xir_oracle}")

add_subdirectory(mock)
if(TARGET mock_dpu)
  add_subdirectory(board)
endif()

# A test builds the sample against an installation. This one tells clang-tidy how to.
dpuforge_import(opencv opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4
  LIBRARIES opencv_core opencv_imgcodecs)
add_library(cpp_sample OBJECT EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/samples/cpp/classify.cc ${PROJECT_SOURCE_DIR}/samples/cpp/detect.cc
  ${PROJECT_SOURCE_DIR}/samples/custom_op/kernel.cc)
target_link_libraries(cpp_sample PRIVATE dpuforge_library opencv)

# Likewise for the program that tools/scripts/a53-costs builds.
add_library(a53_probes OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/benchmarks/a53_probes.cc)
target_link_libraries(a53_probes PRIVATE dpuforge_runtime_self_test)

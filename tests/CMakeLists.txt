find_package(GTest REQUIRED)
find_package(OpenSSL REQUIRED)
dpuforge_import(amd_xir xir/graph/graph.hpp LIBRARIES xir unilog)

file(GLOB sources CONFIGURE_DEPENDS cpp/*_test.cc cpp/support/*.cc)
add_executable(dpuforge_tests ${sources})
target_compile_options(dpuforge_tests PRIVATE -O1)
target_link_libraries(dpuforge_tests PRIVATE
  dpuforge_compiler dpuforge_frontend dpuforge_quantizer
  GTest::gmock_main OpenSSL::Crypto nlohmann_json::nlohmann_json)

# AMD's library aborts on what it dislikes, so it runs in a program of its own.
add_executable(xir_oracle cpp/xir_oracle.cc)
target_link_libraries(xir_oracle PRIVATE amd_xir glog::glog)
add_dependencies(dpuforge_tests xir_oracle)
target_compile_definitions(dpuforge_tests PRIVATE XIR_ORACLE="$<TARGET_FILE:xir_oracle>")

include(GoogleTest)
gtest_discover_tests(dpuforge_tests DISCOVERY_TIMEOUT 60)

# Stand-ins for the hardware. This folder of the build serves as $XILINX_XRT, and holds dpu0.xclbin
# to dpu2.xclbin, designs with that many cores.
dpuforge_import(amd_vart vart/runner.hpp LIBRARIES vart-runner vart-util)
find_library(xrt_noop_LIBRARY xrt_noop REQUIRED)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
file(CREATE_LINK ${xrt_noop_LIBRARY} ${CMAKE_CURRENT_BINARY_DIR}/lib/libxrt_noop.so.2 SYMBOLIC)
add_compile_options(-O1)
set(CMAKE_CXX_VISIBILITY_PRESET default)

add_executable(write_xclbin write_xclbin.cc)
target_include_directories(write_xclbin SYSTEM PRIVATE ${xrt_INCLUDE_DIR})
target_link_libraries(write_xclbin PRIVATE fmt::fmt)
foreach(cores 0 1 2)
  add_custom_command(TARGET write_xclbin POST_BUILD COMMAND write_xclbin dpu${cores}.xclbin ${cores})
endforeach()

add_library(mock_silicon OBJECT silicon.cc)
target_link_libraries(mock_silicon PUBLIC dpuforge_simulator)

# For LD_PRELOAD.
add_library(mock_dpu SHARED dev_dpu_overrides.cc xrt_overrides.cc)
target_link_libraries(mock_dpu PRIVATE mock_silicon xrt ${CMAKE_DL_LIBS})
add_dependencies(mock_dpu write_xclbin)

# AMD's runtime aborts on what it dislikes, so it runs in a program of its own.
add_executable(vart_oracle vart_oracle.cc vart_overrides.cc)
target_include_directories(vart_oracle SYSTEM PRIVATE ${xrt_INCLUDE_DIR})
target_link_libraries(vart_oracle PRIVATE mock_silicon amd_vart amd_xir glog::glog)
set_target_properties(vart_oracle PROPERTIES ENABLE_EXPORTS ON)

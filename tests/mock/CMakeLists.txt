# Stand-ins for the hardware. This folder of the build serves as $XILINX_XRT, and holds dpu0.xclbin
# to dpu2.xclbin, designs with that many cores. The tests that need a missing part are skipped.
add_compile_options(-O1)
set(CMAKE_CXX_VISIBILITY_PRESET default)
add_library(mock_silicon OBJECT silicon.cc)
target_link_libraries(mock_silicon PUBLIC dpuforge_simulator)

# Both libraries are for LD_PRELOAD. This one lies below a whole Arm XRT.
add_library(mock_zocl MODULE zocl_overrides.cc)
target_link_libraries(mock_zocl PRIVATE mock_silicon ${CMAKE_DL_LIBS})

dpuforge_import(xrt ert.h OPTIONAL LIBRARIES xrt_noop PATH_SUFFIXES xrt)
if(NOT TARGET xrt)
  return()
endif()
include_directories(SYSTEM ${xrt_INCLUDE_DIR})
add_library(mock_xrt OBJECT xrt_overrides.cc)
target_link_libraries(mock_xrt PUBLIC mock_silicon)
add_library(mock_dpu SHARED dev_dpu_overrides.cc)
target_link_libraries(mock_dpu PRIVATE mock_xrt mock_silicon ${CMAKE_DL_LIBS})

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
file(CREATE_LINK ${xrt_noop_LIBRARY} ${CMAKE_CURRENT_BINARY_DIR}/lib/libxrt_noop.so.2 SYMBOLIC)
add_executable(write_xclbin write_xclbin.cc)
target_link_libraries(write_xclbin PRIVATE fmt::fmt)
foreach(cores 0 1 2)
  add_custom_command(TARGET write_xclbin POST_BUILD COMMAND write_xclbin dpu${cores}.xclbin ${cores})
endforeach()
add_dependencies(mock_dpu write_xclbin)

# AMD's runtime aborts on what it dislikes, so it runs in a program of its own.
dpuforge_import(amd_vart vart/runner.hpp OPTIONAL LIBRARIES vart-runner vart-util)
if(TARGET amd_vart AND TARGET amd_xir)
  add_executable(vart_oracle vart_oracle.cc vart_overrides.cc)
  target_link_libraries(vart_oracle PRIVATE mock_xrt mock_silicon amd_vart amd_xir glog::glog)
  set_target_properties(vart_oracle PROPERTIES ENABLE_EXPORTS ON)
endif()

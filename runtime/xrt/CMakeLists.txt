# XRT's own CMake and pkg-config files are broken in Debian.
dpuforge_import(xrt xrt/xrt_kernel.h OPTIONAL LIBRARIES xrt_coreutil uuid PATH_SUFFIXES xrt
  PREFIX "$ENV{XILINX_XRT}")
if(TARGET xrt)
  dpuforge_module(xrt SOURCES xrt_device.cc PRIVATE xrt)
else()
  message(STATUS "XRT's headers were not found (libxrt-dev), so there will be no xrt backend")
endif()

dpuforge_library(runtime_device
  SOURCES
    board.cc
    core_queue.cc
    device_model.cc
    fingerprint.cc
    open.cc
    vivado_device.cc
  USES runtime_core)

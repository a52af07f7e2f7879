# Without DPUFORGE_FUZZ these are never built, and only tell clang-tidy how to compile them.
add_library(fuzz_support OBJECT EXCLUDE_FROM_ALL support.cc)
target_link_libraries(fuzz_support PUBLIC dpuforge_base protobuf::libprotobuf-lite)

function(dpuforge_fuzzer name)
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PRIVATE fuzz_support ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

dpuforge_fuzzer(assembly dpuforge_dpu)
dpuforge_fuzzer(machine_code dpuforge_simulator)
dpuforge_fuzzer(onnx dpuforge_frontend)
dpuforge_fuzzer(pt2 dpuforge_frontend libzip)
dpuforge_fuzzer(tflite dpuforge_frontend)
dpuforge_fuzzer(xmodel dpuforge_compiler dpuforge_runtime)

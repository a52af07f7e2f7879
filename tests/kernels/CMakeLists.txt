# It needs no test library, so that a cross build has it too.
add_executable(kernel_properties properties.cc)
target_compile_options(kernel_properties PRIVATE -O1)
target_link_libraries(kernel_properties PRIVATE dpuforge_runtime_host)
add_test(NAME kernel_properties COMMAND kernel_properties 1500)

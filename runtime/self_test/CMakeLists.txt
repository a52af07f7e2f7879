dpuforge_library(runtime_self_test USES runtime_device simulator)
# Tables of cases: slow to optimise, and run once.
set_source_files_properties(cases.cc PROPERTIES COMPILE_OPTIONS -O0)

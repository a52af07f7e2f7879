dpuforge_library(runtime_self_test USES kernels runtime_device simulator vision)
# As the loops that it stands for are.
set_source_files_properties(probes.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
# Tables of cases: slow to optimise, and run once.
set_source_files_properties(cases.cc PROPERTIES COMPILE_OPTIONS -O0)

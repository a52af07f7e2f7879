if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(sets avx2.cc avx512.cc)
  set_source_files_properties(avx2.cc PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(avx512.cc PROPERTIES
    COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512vl;-mavx512vnni;-mfma")
endif()
dpuforge_library(kernels HOT SOURCES kernel_set.cc neon.cc packing.cc short_sums.cc ${sets}
  USES dpu)

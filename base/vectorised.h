#pragma once

// Compiles a function once more for each wider vector unit; the loader picks one. Only for loops
// whose results do not depend on the vector width. ThreadSanitizer cannot start with such
// functions.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#if __GNUC__ >= 12
#define DPUFORGE_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else  // It cannot choose by level.
#define DPUFORGE_VECTORISED __attribute__((target_clones("avx2", "default")))
#endif
#else
#define DPUFORGE_VECTORISED
#endif

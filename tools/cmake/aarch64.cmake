# Cross-compiles with Debian's g++-aarch64-linux-gnu, against the folder that tools/scripts/sysroot fills.
# Give that folder as -DDPUFORGE_SYSROOT. The C and C++ libraries are the compiler's own.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES DPUFORGE_SYSROOT)

set(CMAKE_FIND_ROOT_PATH ${DPUFORGE_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

set(CMAKE_CXX_FLAGS_INIT "-mcpu=cortex-a53 -Wno-psabi")
# What those libraries need in turn is the board's business.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,--unresolved-symbols=ignore-in-shared-libs")
set(CMAKE_SKIP_RPATH ON)

# Cross-compiles for a board, with what tools/scripts/board-kit has put into $DPUFORGE_BOARD_KIT.
if(NOT DPUFORGE_BOARD_KIT)
  set(DPUFORGE_BOARD_KIT "$ENV{DPUFORGE_BOARD_KIT}" CACHE PATH "Filled by tools/scripts/board-kit")
endif()
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES DPUFORGE_BOARD_KIT)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER ${DPUFORGE_BOARD_KIT}/compiler/bin/aarch64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${DPUFORGE_BOARD_KIT}/compiler/bin/aarch64-conda-linux-gnu-g++)

set(CMAKE_FIND_ROOT_PATH ${DPUFORGE_BOARD_KIT}/libraries
  ${DPUFORGE_BOARD_KIT}/compiler/aarch64-conda-linux-gnu/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-a53 -ffunction-sections -fdata-sections")
string(APPEND CMAKE_C_FLAGS_INIT " -ffile-prefix-map=${DPUFORGE_BOARD_KIT}/=")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -Wno-psabi")
# Boards have an older C++ library than this compiler, so every file has a hidden copy of its own.
# The unwinder is shared, since exceptions pass between us, XRT, OpenCV and the user's program. The
# runner brings one along, so that it needs nothing but glibc.
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--gc-sections")
set(CMAKE_EXE_LINKER_FLAGS_INIT "${CMAKE_SHARED_LINKER_FLAGS_INIT}")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${CMAKE_SHARED_LINKER_FLAGS_INIT} -Wl,--exclude-libs,ALL")

dpuforge_library(base
  SOURCES
    arena.cc
    file.cc
    fork.cc
    interrupt.cc
    module.cc
    text.cc
    thread_pool.cc
    topological_order.cc
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE utf8cpp ${CMAKE_DL_LIBS})

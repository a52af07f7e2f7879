dpuforge_library(base
  SOURCES
    arena.cc
    file.cc
    interrupt.cc
    module.cc
    text.cc
    thread_pool.cc
    topological_order.cc
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

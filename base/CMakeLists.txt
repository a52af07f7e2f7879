dpuforge_library(base
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE utf8cpp ${CMAKE_DL_LIBS})

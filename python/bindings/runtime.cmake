# The bindings that a board's wheel has too.
set(runtime_bindings arrays.cc custom.cc module.cc session.cc vision.cc xir.cc)
list(TRANSFORM runtime_bindings PREPEND ${CMAKE_CURRENT_LIST_DIR}/)

# These tests run under ThreadSanitizer. The code that threads share is compiled again for that, and
# takes the place of its ordinary twin in the libraries. Kernels belong to one lane, and are not.
add_compile_options(-fsanitize=thread -O1 -g1)
add_link_options(-fsanitize=thread)

set(shared_by_threads ${PROJECT_SOURCE_DIR}/base/thread_pool.cc)
foreach(library runtime runtime_core runtime_device)
  get_target_property(sources dpuforge_${library} SOURCES)
  get_target_property(folder dpuforge_${library} SOURCE_DIR)
  list(FILTER sources EXCLUDE REGEX "fingerprint|xclbin")
  list(TRANSFORM sources PREPEND ${folder}/)
  list(APPEND shared_by_threads ${sources})
endforeach()
add_library(sanitized_runtime OBJECT ${shared_by_threads})
target_link_libraries(sanitized_runtime PRIVATE dpuforge_runtime)

# clang-tidy would check each of those files twice.
set_target_properties(sanitized_runtime PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(board_tests faults_test.cc fixture.cc pipeline_test.cc)
target_link_libraries(board_tests PRIVATE sanitized_runtime test_support mock_dpu)
target_compile_options(board_tests PRIVATE -O0)
target_compile_definitions(board_tests PRIVATE MOCK_FOLDER="$<TARGET_FILE_DIR:mock_dpu>")

# GCC 12's sanitizer cannot start where addresses are randomised as widely as new kernels do it.
execute_process(COMMAND setarch -R true RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
if(NOT refused)
  set(launcher setarch -R)
endif()
add_test(NAME BoardUnderThreadSanitizer COMMAND ${launcher} $<TARGET_FILE:board_tests>)
set_tests_properties(BoardUnderThreadSanitizer PROPERTIES LABELS board TIMEOUT 600)

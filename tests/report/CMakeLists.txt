lockstep_add_tests(
  report
  SOURCES colours_test.cpp command_test.cpp page_test.cpp scale_test.cpp statistics_test.cpp
          study_test.cpp
  LIBRARIES lockstep_train_internal test_workspace)
target_compile_definitions(report_tests PRIVATE LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep_cli>"
                                                DOCS_TIMELINE="${PROJECT_SOURCE_DIR}/docs/timeline.svg")
add_dependencies(report_tests train_mnist lockstep_cli)

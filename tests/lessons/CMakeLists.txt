lockstep_add_tests(lessons SOURCES lessons_test.cpp output.cpp)
target_compile_definitions(
  lessons_tests PRIVATE LESSON_PROGRAMS="$<TARGET_FILE_DIR:01_gradients>"
                        LESSON_PAGES="${PROJECT_SOURCE_DIR}/docs/lessons")
add_dependencies(lessons_tests lessons)

lockstep_add_tests(docs SOURCES snippets_test.cpp LIBRARIES lockstep::lockstep test_ranks)

foreach(name Pages.test_blocks Pages.test_commands Pages.test_flags Pages.test_links
             Pages.test_notebook Mistakes)
  add_test(NAME docs.${name} COMMAND python3 -B -m unittest docs.pages_test.${name}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
  set_tests_properties(docs.${name} PROPERTIES LABELS docs TIMEOUT 600 ENVIRONMENT
                                               "LOCKSTEP_BUILD_DIR=${PROJECT_BINARY_DIR}")
endforeach()

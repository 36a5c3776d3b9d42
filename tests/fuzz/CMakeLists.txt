add_library(fuzz_targets STATIC targets.cpp)
lockstep_set_up_test_code(fuzz_targets data_fixtures)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/data/src)

lockstep_add_tests(fuzz SOURCES mutation_test.cpp LIBRARIES fuzz_targets)

# Every build compiles the entry points. Only that of scripts/fuzz has a libFuzzer to link them to.
add_library(fuzzer_entry OBJECT fuzzer.cpp)
lockstep_set_up_test_code(fuzzer_entry fuzz_targets)
if(LOCKSTEP_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry -fsanitize=fuzzer)
endif()

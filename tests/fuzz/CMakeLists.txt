set(dist_sources ${PROJECT_SOURCE_DIR}/dist/src)

add_library(fuzz_targets STATIC picture_targets.cpp targets.cpp)
lockstep_set_up_test_code(fuzz_targets data_fixtures)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/data/src ${dist_sources})

lockstep_add_tests(fuzz SOURCES mutation_test.cpp LIBRARIES fuzz_targets)

# Every build compiles the entry points. Only that of scripts/fuzz has a libFuzzer to link them to.
add_library(fuzzer_entry OBJECT fuzzer.cpp)
lockstep_set_up_test_code(fuzzer_entry)
if(LOCKSTEP_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry fuzz_targets -fsanitize=fuzzer)
  # Linking to dist would build autograd and nn too, for the sake of three files.
  target_sources(fuzz_targets PRIVATE ${dist_sources}/rendezvous/store_protocol.cpp
                 ${dist_sources}/rendezvous/token.cpp ${dist_sources}/heartbeat/heartbeat.cpp)
  target_link_libraries(fuzz_targets PRIVATE OpenSSL::Crypto)
else()
  target_link_libraries(fuzz_targets PRIVATE lockstep::dist)
endif()

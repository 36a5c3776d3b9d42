find_package(nlohmann_json 3.9 REQUIRED)

lockstep_add_tests(
  bench
  SOURCES compare_test.cpp measure_test.cpp
  LIBRARIES nlohmann_json::nlohmann_json)
set_source_files_properties(compare_test.cpp measure_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_definitions(bench_tests PRIVATE LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep_cli>")
add_dependencies(bench_tests lockstep_cli)

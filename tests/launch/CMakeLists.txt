if(NOT TARGET lockstep_cli)
  return()
endif()

lockstep_add_tests(
  launch
  SOURCES helpers.cpp output_test.cpp restart_test.cpp start_test.cpp stop_test.cpp
  LIBRARIES lockstep::tensor)
target_compile_definitions(launch_tests PRIVATE LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep_cli>")
add_dependencies(launch_tests lockstep_cli)

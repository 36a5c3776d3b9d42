add_executable(faulty_rank faulty_rank.cpp)
target_link_libraries(faulty_rank PRIVATE lockstep::dist)

lockstep_add_tests(faults SOURCES faults_test.cpp LIBRARIES lockstep::tensor)
target_compile_definitions(faults_tests PRIVATE FAULTY_RANK="$<TARGET_FILE:faulty_rank>")
add_dependencies(faults_tests faulty_rank)
lockstep_repeat_over_tcp(faults "Collectives.*:*Culprit*")

if(LOCKSTEP_BUILD_APPS)
  lockstep_add_script_test(faults three_hosts)
  lockstep_add_script_test(faults bytes_on_the_wire)
endif()

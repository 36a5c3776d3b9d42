add_executable(faulty_rank faulty_rank.cpp)
target_link_libraries(faulty_rank PRIVATE lockstep::dist)

lockstep_add_tests(faults SOURCES faults_test.cpp LIBRARIES lockstep::tensor)
target_compile_definitions(faults_tests PRIVATE FAULTY_RANK="$<TARGET_FILE:faulty_rank>")
add_dependencies(faults_tests faulty_rank)
lockstep_repeat_over_tcp(faults "Collectives.*:*Culprit*")

if(LOCKSTEP_BUILD_APPS)
  foreach(script three_hosts busy_trainer)
    add_test(NAME faults.${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}
                                           $<TARGET_FILE:train_mnist>)
    set_tests_properties(faults.${script} PROPERTIES LABELS faults TIMEOUT 300 SKIP_RETURN_CODE 77
                                                     ENVIRONMENT CUDA_VISIBLE_DEVICES=)
  endforeach()
endif()

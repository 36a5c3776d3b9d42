add_library(test_ranks STATIC ranks.cpp)
lockstep_set_up_test_code(test_ranks lockstep::dist)

lockstep_add_tests(
  dist
  SOURCES comm_hook_test.cpp ddp_test.cpp process_group_test.cpp rendezvous_test.cpp
          shared_memory_test.cpp slow_link_test.cpp trace_test.cpp validation_test.cpp
          virtual_ranks_test.cpp
          plans_test.cpp split_test.cpp traffic_test.cpp
          compression_test.cpp zero_redundancy_optimizer_test.cpp
  LIBRARIES test_ranks)
target_include_directories(dist_tests PRIVATE ${PROJECT_SOURCE_DIR}/dist/src)
lockstep_repeat_over_tcp(dist "*AnyWorldSize.*:ProcessGroup.*")

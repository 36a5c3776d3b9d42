lockstep_add_tests(
  dist
  SOURCES ddp_test.cpp process_group_test.cpp ranks.cpp rendezvous_test.cpp validation_test.cpp
  LIBRARIES lockstep::dist)
target_include_directories(dist_tests PRIVATE ${PROJECT_SOURCE_DIR}/dist/src)

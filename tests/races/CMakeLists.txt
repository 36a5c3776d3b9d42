# The tests of the loader and the reducer as one program, so that scripts/tsan builds no others.
if(NOT LOCKSTEP_SANITIZE STREQUAL thread)
  return()
endif()

lockstep_add_tests(
  races
  SOURCES ../data/loader_test.cpp ../data/prefetch_test.cpp ../dist/comm_hook_test.cpp
          ../dist/ddp_test.cpp ../dist/virtual_ranks_test.cpp
  LIBRARIES data_fixtures test_ranks)
target_include_directories(races_tests PRIVATE ${PROJECT_SOURCE_DIR}/data/src
                                               ${PROJECT_SOURCE_DIR}/dist/src)

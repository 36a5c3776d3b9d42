lockstep_add_tests(
  autograd
  SOURCES engine_test.cpp function_test.cpp leaf_test.cpp
  LIBRARIES lockstep::autograd)

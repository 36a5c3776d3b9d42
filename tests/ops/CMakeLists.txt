# The conformance suite. A backend adds the file that defines device.h, and tests of its own.
add_library(
  conformance_suite OBJECT
  activation_test.cpp
  attention_test.cpp
  batch_norm_test.cpp
  conv_test.cpp
  elementwise_test.cpp
  harness.cpp
  image_reference.cpp
  indexing_test.cpp
  layer_norm_test.cpp
  matmul_test.cpp
  padding_test.cpp
  pool_test.cpp
  reduction_test.cpp
  reference.cpp
  shaping_test.cpp
  types_test.cpp
  upsampling_test.cpp)
lockstep_set_up_test_code(conformance_suite lockstep::autograd)

lockstep_add_tests(ops SOURCES cpu_device.cpp cpu_bits_test.cpp LIBRARIES conformance_suite)
# These loop over every element.
set_property(SOURCE harness.cpp image_reference.cpp reference.cpp PROPERTY COMPILE_OPTIONS -O1)

add_executable(conv_benchmark conv_benchmark.cpp)
target_link_libraries(conv_benchmark PRIVATE lockstep::tensor lockstep_internal)

# The conformance suite. A backend adds the file that defines device.h, and tests of its own.
set(conformance_sources
    batch_norm_test.cpp
    conv_test.cpp
    elementwise_test.cpp
    harness.cpp
    image_reference.cpp
    matmul_test.cpp
    pool_test.cpp
    reduction_test.cpp
    reference.cpp
    shaping_test.cpp
    types_test.cpp)

lockstep_add_tests(
  ops
  SOURCES ${conformance_sources} cpu_device.cpp cpu_threads_test.cpp
  LIBRARIES lockstep::autograd)

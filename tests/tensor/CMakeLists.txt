lockstep_add_tests(
  tensor
  SOURCES cores_test.cpp
          cpu_test.cpp
          elementary_test.cpp
          errors_test.cpp
          half_test.cpp
          memory_test.cpp
          print_test.cpp
          random_test.cpp
          safetensors_test.cpp
          tensor_test.cpp
          writes_test.cpp
  LIBRARIES lockstep::tensor)

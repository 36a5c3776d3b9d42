find_package(nlohmann_json 3.9 REQUIRED)

lockstep_add_tests(
  train
  SOURCES callback_test.cpp device_test.cpp options_test.cpp task_test.cpp toy_task.cpp
  LIBRARIES lockstep::train nlohmann_json::nlohmann_json test_ranks)

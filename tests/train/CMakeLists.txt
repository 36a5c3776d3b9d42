find_package(nlohmann_json 3.9 REQUIRED)

add_library(test_toy_task STATIC toy_task.cpp)
lockstep_set_up_test_code(test_toy_task lockstep::train nlohmann_json::nlohmann_json test_ranks)

lockstep_add_tests(train SOURCES averaging_test.cpp
                           callback_test.cpp device_test.cpp options_test.cpp task_test.cpp
                                 optimizer_flags_test.cpp slow_links_test.cpp save_folders_test.cpp
                   LIBRARIES test_toy_task)

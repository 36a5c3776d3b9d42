lockstep_add_tests(nn SOURCES loss_test.cpp mixed_precision_test.cpp models_test.cpp module_test.cpp optimizers_test.cpp
                   LIBRARIES lockstep::nn)

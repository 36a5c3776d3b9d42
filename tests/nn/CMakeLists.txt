lockstep_add_tests(
  nn
  SOURCES attention_test.cpp embedding_test.cpp loss_test.cpp mixed_precision_test.cpp
          model_ema_test.cpp models_test.cpp module_test.cpp muon_test.cpp normalization_test.cpp
          optimizers_test.cpp stochastic_depth_test.cpp vit_test.cpp
  LIBRARIES lockstep::nn)

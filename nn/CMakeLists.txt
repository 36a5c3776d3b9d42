lockstep_add_module(
  nn
  USES autograd
  SOURCES attention.cpp embedding.cpp layers.cpp loss.cpp loss_scaler.cpp model_ema.cpp module.cpp
          muon.cpp normalization.cpp optimizers.cpp schedule.cpp stochastic_depth.cpp
          models/alexnet.cpp models/lenet.cpp models/resnet.cpp models/vit.cpp)

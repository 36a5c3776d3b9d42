lockstep_add_module(
  nn
  USES autograd
  SOURCES layers.cpp loss.cpp loss_scaler.cpp module.cpp optimizers.cpp schedule.cpp models/alexnet.cpp models/lenet.cpp
          models/resnet.cpp)

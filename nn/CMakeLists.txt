lockstep_add_module(
  nn
  USES autograd
  HEADERS layers.h loss.h loss_scaler.h models.h module.h optimizers.h schedule.h
  SOURCES layers.cpp loss.cpp loss_scaler.cpp module.cpp optimizers.cpp schedule.cpp models/alexnet.cpp models/lenet.cpp
          models/resnet.cpp)

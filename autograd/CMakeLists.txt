lockstep_add_module(
  autograd
  USES tensor
  HEADERS autocast.h function.h gradcheck.h image_ops.h ops.h variable.h
  SOURCES autocast.cpp engine.cpp gradcheck.cpp graph.cpp variable.cpp
          ops/batch_norm.cpp ops/conv.cpp ops/elementwise.cpp ops/matmul.cpp ops/pool.cpp
          ops/reductions.cpp ops/views.cpp)

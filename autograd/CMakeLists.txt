lockstep_add_module(
  autograd
  USES tensor
  SOURCES autocast.cpp engine.cpp grad_queue.cpp gradcheck.cpp graph.cpp variable.cpp
          ops/batch_norm.cpp ops/conv.cpp ops/elementwise.cpp ops/matmul.cpp ops/pool.cpp
          ops/reductions.cpp ops/upsample.cpp ops/views.cpp ops/attention.cpp ops/indexing.cpp
          ops/padding.cpp ops/activations.cpp ops/normalization.cpp)

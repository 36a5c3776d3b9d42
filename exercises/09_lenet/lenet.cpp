// Exercise 9. Training LeNet. The task is in README.md, beside this file.

#include "course.h"

namespace course {

CommHook make_ring_hook(dist::ProcessGroup& group) {
  todo();
}

Score train(nn::Module& model, const data::TensorDataset& training, const data::TensorDataset& test,
            dist::ProcessGroup& group, const CommHook& hook, const TrainOptions& options) {
  todo();
}

}  // namespace course

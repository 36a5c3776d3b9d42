// Exercise 6. Validation. The task is in README.md, beside this file.

#include "course.h"

namespace course {

Score validate(nn::Module& model, const data::TensorDataset& dataset, int64_t batch_size,
               dist::ProcessGroup& group) {
  todo();
}

}  // namespace course

// Exercise 2. Averaging. The task is in README.md, beside this file.

#include "course.h"

namespace course {

void broadcast_state(nn::Module& model, dist::ProcessGroup& group) {
  todo();
}

void average_gradients(nn::Module& model, dist::ProcessGroup& group) {
  todo();
}

}  // namespace course

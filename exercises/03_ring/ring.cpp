// Exercise 3. A ring all-reduce. The task is in README.md, beside this file.

#include "course.h"

namespace course {

void ring_all_reduce(const Tensor& tensor, dist::ProcessGroup& group) {
  todo();
}

}  // namespace course

// Exercise 4. Buckets. The task is in README.md, beside this file.

#include "course.h"

namespace course {

std::vector<Bucket> plan_buckets(const nn::Module& model, int64_t bucket_bytes) {
  todo();
}

Tensor flatten_gradients(const Bucket& bucket) {
  todo();
}

void unflatten_gradients(const Tensor& flat, const Bucket& bucket) {
  todo();
}

void average_buckets(const std::vector<Bucket>& buckets, dist::ProcessGroup& group) {
  todo();
}

}  // namespace course

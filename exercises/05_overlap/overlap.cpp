// Exercise 5. Overlap. The task is in README.md, beside this file.

#include "course.h"

namespace course {
namespace {

class Reducer final : public DataParallel {
 public:
  Reducer(nn::Module& model, dist::ProcessGroup& group, int64_t bucket_bytes, CommHook hook) {
    todo();
  }

  void finish_backward() override { todo(); }
};

}  // namespace

std::unique_ptr<DataParallel> make_data_parallel(nn::Module& model, dist::ProcessGroup& group,
                                                 int64_t bucket_bytes, CommHook hook) {
  return std::make_unique<Reducer>(model, group, bucket_bytes, std::move(hook));
}

}  // namespace course

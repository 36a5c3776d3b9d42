// Exercise 8. Compression. The task is in README.md, beside this file.

#include "course.h"

namespace course {

CommHook make_top_k_hook(dist::ProcessGroup& group, int64_t ratio) {
  todo();
}

}  // namespace course

// Your parts as a real program. Each rank is a process, and `lockstep launch` starts them.

#include <exception>
#include <string_view>

#include <fmt/format.h>

#include "lockstep/dist/init.h"
#include "lockstep/nn/models.h"

#include "course.h"
#include "fashion_mnist.h"

using namespace course;

int main(int argc, char** argv) try {
  const std::string_view method = argc == 2 ? argv[1] : "";
  if (method != "all-reduce" && method != "ring" && method != "top-k") {
    fmt::print(stderr, "usage: my_ddp all-reduce|ring|top-k\n");
    return 2;
  }
  const auto group = dist::init_process_group();
  CommHook hook = make_all_reduce_hook(*group);
  if (method == "ring") hook = make_ring_hook(*group);
  if (method == "top-k") hook = make_top_k_hook(*group, 10);

  Rng rng(group->rank());
  nn::Sequential model = nn::lenet({}, rng);
  const Score score = train(model, fashion_mnist(data::Split::train, 60'000),
                            fashion_mnist(data::Split::test, 10'000), *group, hook, {});
  fmt::print("{} of {} pictures right, loss {:.6f}, {:.1f} MB sent\n", score.correct, score.samples,
             score.loss, static_cast<double>(group->bytes_sent()) / 1e6);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}

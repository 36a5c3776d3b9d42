#include "dist/ranks.h"

#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "support/subprocess.h"

namespace lockstep::testing {

std::string free_loopback_url() {
  return "tcp://127.0.0.1:" + std::to_string(free_port());
}

void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      try {
        body(index);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "thread " << index << " threw: " << error.what();
      }
    });
  }
}

void on_ranks(int count, const std::function<void(dist::ProcessGroup&)>& body,
              dist::InitOptions options) {
  options.world_size = count;
  options.timeout =
      std::min<std::chrono::duration<double>>(options.timeout, std::chrono::minutes(1));
  if (options.url == "env://") options.url = free_loopback_url();
  on_threads(count, [&](int rank) {
    dist::InitOptions own = options;
    own.rank = rank;
    body(*dist::init_process_group(own));
  });
}

}  // namespace lockstep::testing

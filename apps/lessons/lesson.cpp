#include "lesson.h"

#include <cstdio>
#include <exception>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "lockstep/dist/init.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"
#include "lockstep/tensor/cpu.h"

using namespace lockstep;

namespace lesson {

void on_ranks(int count, const std::function<void(dist::ProcessGroup&)>& body) {
  // The ranks meet in a file, where no other job's port can get in the way.
  const internal::TemporaryFolder folder;
  std::exception_ptr first_error;
  std::mutex mutex;
  const auto run_rank = [&](int rank) {
    // It outlives the handler, so a rank's own error comes before its peers' complaints about it.
    std::unique_ptr<dist::ProcessGroup> group;
    try {
      group = dist::init_process_group({.rank = rank,
                                        .world_size = count,
                                        .url = "file://" + folder.path() + "/ranks",
                                        .timeout = std::chrono::seconds(30)});
      body(*group);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!first_error) first_error = std::current_exception();
    }
  };

  std::vector<std::jthread> ranks(count);
  for (int rank = 0; rank < count; ++rank) ranks[rank] = std::jthread(run_rank, rank);
  ranks.clear();  // Waits for them.
  if (first_error) std::rethrow_exception(first_error);
}

void print_each(dist::ProcessGroup& group, const std::string& line) {
  const std::vector<std::string> lines = dist::all_gather_strings(group, line);
  for (int rank = 0; rank < group.size(); ++rank) {
    print_once(group, "  rank {}  {}\n", rank, lines[rank]);
  }
}

std::string hash_of(const Tensor& tensor) {
  return lockstep::internal::Digest().add_elements(tensor).finish().substr(0, 8);
}

}  // namespace lesson

int main(int argc, char** argv) {
  for (const std::string_view argument : std::vector(argv + 1, argv + argc)) {
    if (argument == "--help") continue;
    fmt::print(stderr, "error: a lesson takes no argument but --help, and got \"{}\"\n",
               internal::escape_controls(argument));
    return 2;
  }
  if (argc > 1) {
    const std::string name = std::filesystem::path(argv[0]).filename();
    fmt::print("{}\nIt takes no arguments. Its page is docs/lessons/{}.md.\n", lesson::summary,
               name);
    return 0;
  }
  try {
    cpu::set_threads(1);  // For each rank.
    lesson::teach();
    return 0;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}

// fuzzer --list                       prints the names of the targets
// fuzzer TARGET CORPUS [-FLAG=VALUE]  puts the seeds in the folder CORPUS, and runs libFuzzer on it
// fuzzer TARGET FILE                  tries one input again

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "fuzz/targets.h"
#include "support/temp_folder.h"

namespace {

using namespace lockstep::testing;

const FuzzTarget* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's names.

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::vector<std::string> arguments(*argv + 1, *argv + *argc);
  const std::span<const FuzzTarget> targets = fuzz_targets();
  if (arguments.size() == 1 && arguments[0] == "--list") {
    for (const FuzzTarget& target : targets) std::cout << target.name << '\n';
    std::exit(0);
  }
  const auto found = arguments.size() < 2
                         ? targets.end()
                         : std::ranges::find(targets, arguments[0], &FuzzTarget::name);
  if (found == targets.end()) {
    std::cerr << "fuzzer: expected a target from --list, and then a corpus folder or a file\n";
    std::exit(2);
  }
  chosen = &*found;

  if (const std::filesystem::path corpus = arguments[1]; is_directory(corpus)) {
    int number = 0;
    for (const std::string& seed : chosen->seeds()) {
      write_file(corpus / ("seed-" + std::to_string(number++)), seed);
    }
  }
  (*argv)[1] = (*argv)[0];
  ++*argv;
  --*argc;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  chosen->takes({reinterpret_cast<const char*>(bytes), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)

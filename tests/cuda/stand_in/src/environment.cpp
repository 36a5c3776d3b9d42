#include "environment.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "machine.h"

namespace lockstep::stand_in {
namespace {

constexpr std::array drain_names = {"needed", "newest_first", "oldest_first", "shuffled"};

[[noreturn]] void refuse(const char* variable) {
  violation("%s cannot be '%s'", variable, std::getenv(variable));
}

int parse_number(const char* variable, std::string_view text) {
  int number = -1;
  if (std::from_chars(text.begin(), text.end(), number).ptr != text.end() || number < 0)
    refuse(variable);
  return number;
}

std::vector<int> read_numbers(const char* variable) {
  std::vector<int> numbers;
  for (std::string_view rest = environment_variable(variable); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    numbers.push_back(parse_number(variable, item));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
  }
  return numbers;
}

template <typename Number>
void read_number(const char* variable, Number& number) {
  const std::string_view text = environment_variable(variable);
  if (!text.empty()) number = parse_number(variable, text);
}

/// `names` are in the order of the values.
template <typename Choice, size_t Count>
void read_choice(const char* variable, const std::array<const char*, Count>& names,
                 Choice& choice) {
  const std::string_view text = environment_variable(variable);
  if (text.empty()) return;
  const auto found = std::find(names.begin(), names.end(), text);
  if (found == names.end()) refuse(variable);
  choice = static_cast<Choice>(found - names.begin());
}

}  // namespace

const char* name_of(Drain drain) {
  return drain_names.at(static_cast<size_t>(drain));
}

std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

Settings settings_from_environment() {
  Settings result;
  if (const std::vector<int> listed = read_numbers("STAND_IN_ARCH"); !listed.empty()) {
    result.architectures = listed;
    result.gpus = std::max(result.gpus, static_cast<int>(listed.size()));
  }
  result.driver = environment_variable("STAND_IN_GPUS") != "no-driver";
  if (result.driver) read_number("STAND_IN_GPUS", result.gpus);
  read_number("STAND_IN_MEMORY_MB", result.memory_mb);
  read_choice("STAND_IN_DRAIN", drain_names, result.drain);
  read_choice("STAND_IN_THREAD_ORDER", std::array{"ascending", "descending"}, result.thread_order);
  read_choice("STAND_IN_LOST_PEER", std::array{"hang", "error"}, result.lost_peer);
  read_choice("STAND_IN_WRONG", std::array{"nothing", "gemm", "convolution", "collective", "graph"},
              result.wrong);
  read_choice("STAND_IN_KERNELS", std::array{"fitting", "no_image", "newer_ptx"}, result.kernels);
  read_choice("STAND_IN_CAPTURE",
              std::array{"works", "convolution_fails", "backward_fails", "instantiate_fails"},
              result.capture);
  read_number("STAND_IN_NCCL_VERSION", result.nccl_version);
  read_choice("STAND_IN_SKIP_ARITHMETIC", std::array{"0", "1"}, result.skip_arithmetic);
  read_choice("STAND_IN_REPORT", std::array{"0", "1"}, result.report);
  result.missing_library = environment_variable("STAND_IN_MISSING");
  return result;
}

}  // namespace lockstep::stand_in

#include "logging/identity_log.h"

#include <utility>

#include <fmt/format.h>

#include "lockstep/dist/launcher.h"
#include "lockstep/internal/environment.h"
#include "lockstep/internal/escape.h"

#include "launch/launch.h"
#include "logging/console.h"

namespace lockstep::train {
namespace {

using internal::environment_variable;

/// Who set the variables. Empty if nothing tells.
std::string_view setter_of(const dist::internal::Launcher& launcher) {
  const std::string_view rank = launcher.rank;
  if (rank.starts_with("SLURM_")) return "Slurm";
  if (rank != "RANK") return "MPI";
  if (environment_variable(launched_rank_variable) ==
      environment_variable("RANK") + "/" + environment_variable("WORLD_SIZE"))
    return "lockstep launch";
  return environment_variable("TORCHELASTIC_RUN_ID").empty() ? "" : "torchrun";
}

class IdentityLog final : public Callback {
 public:
  explicit IdentityLog(std::string line) : line_(std::move(line)) {}
  void on_start(Context& /*run*/) override { Console(true).print(line_); }

 private:
  std::string line_;
};

}  // namespace

std::string describe_identity(const FlagSources& given) {
  if (dist::internal::is_outside_srun() && !given.contains("rank") && !given.contains("world-size"))
    return "the rank and the world size are 0 and 1: Slurm's variables count only under srun";
  const dist::internal::Launcher& launcher = dist::internal::find_launcher();
  bool reads_variable = false;
  const auto source_of = [&](const char* flag, const char* variable) -> std::string {
    if (const auto found = given.find(flag); found != given.end()) {
      const std::string source = internal::escape_controls(found->second);
      return source == fmt::format("--{}", flag) ? source : "the config file (" + source + ")";
    }
    if (environment_variable(variable).empty()) return "";
    reads_variable = true;
    return variable;
  };
  const std::string rank = source_of("rank", launcher.rank);
  const std::string size = source_of("world-size", launcher.world_size);
  if (rank.empty() && size.empty())
    return "the rank and the world size are 0 and 1: no flag or variable gives them";
  const std::string_view setter = reads_variable ? setter_of(launcher) : "";
  return fmt::format("the rank comes from {}, and the world size from {}{}",
                     rank.empty() ? "the default" : rank, size.empty() ? "the default" : size,
                     setter.empty() ? "" : fmt::format(" (variables set by {})", setter));
}

std::shared_ptr<Callback> identity_log(std::string line) {
  return std::make_shared<IdentityLog>(std::move(line));
}

}  // namespace lockstep::train

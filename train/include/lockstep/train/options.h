#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace lockstep::train {

/// A flag's value, or one that a callback saves. std::monostate stands for "not set".
using Value = std::variant<std::monostate, bool, int64_t, double, std::string>;

/// The settings of a run. Each member is the flag of the same name: see --help.
struct Options {
  /// The value of a flag that has no member, such as a task's own. T is bool, int, int64_t, double
  /// or std::string. Throws if there is no such flag, or if it is a number that is not set.
  template <typename T>
  T get(const std::string& flag) const;
  bool is_set(const std::string& flag) const;

  std::string data = "~/.cache/lockstep/datasets";
  bool drop_last = false;
  int64_t workers = 1;

  std::string init_from{};
  bool sync_bn = false;

  std::string optimizer = "sgd";
  double lr = 1e-3;
  std::optional<double> momentum = 0.9;
  bool nesterov = false;
  double weight_decay = 0;
  std::string lr_schedule = "cosine";
  double warmup_epochs = 0;
  std::optional<double> clip_grad_norm{};
  int64_t accumulate = 1;

  int64_t epochs = 10;
  int64_t start_epoch = 0;
  std::optional<int64_t> max_steps{};
  std::optional<int64_t> patience{};
  int64_t batch_size = 64;
  std::optional<int64_t> global_batch_size{};
  int64_t val_batch_size = 100;
  bool evaluate = false;
  bool no_validate = false;

  std::optional<int64_t> rank{};
  std::optional<int64_t> world_size{};
  std::optional<int64_t> local_rank{};
  std::string dist_url = "env://";
  std::string dist_backend = "auto";
  double dist_timeout = 600;
  bool multiprocessing_distributed = false;
  std::optional<int64_t> virtual_ranks{};
  std::string sync = "overlap";
  /// NaN means that the sizes are planned, as in dist::DdpOptions.
  double bucket_mb = std::numeric_limits<double>::quiet_NaN();

  std::string device = "auto";
  std::optional<int64_t> gpu{};
  std::optional<int64_t> threads{};
  std::string precision = "auto";  ///< A Trainer replaces "auto" before it makes the data.
  int64_t seed = 0;
  bool no_deterministic = false;
  bool no_cuda_graph = false;

  std::string save_dir{};
  bool overwrite = false;
  std::optional<int64_t> checkpoint_every{};
  std::string resume{};
  int64_t print_freq = 100;

  bool explain = false;
  bool trace = false;
  int64_t trace_steps = 20;
  bool tensorboard = false;
  std::optional<double> simulated_latency_ms{};
  std::optional<double> simulated_mbps{};

  /// The flags that have no member, by their main name.
  std::map<std::string, Value> extra{};
};

/// Which values a flag takes.
struct Accepts {
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();
  std::vector<std::string> choices{};
  std::string placeholder{};  ///< Stands for the value in --help, such as "FILE".
};

/// What follows from a flag's value. The defaults suit one that changes what is learned.
struct FlagRules {
  enum class Ranks {
    must_agree,
    may_differ,
    rank_zero,  ///< Only rank 0 acts on it, so it is an error to give it to others alone.
  };
  enum class Resume {
    must_agree,
    may_change,
    may_grow,  ///< A number may rise, and a switch may be turned on.
    inherit,   ///< The checkpoint's value wins.
  };

  Ranks ranks = Ranks::must_agree;
  Resume resume = Resume::must_agree;
  bool decides_result = true;  ///< The command that repeats a run lists these flags.
};

/// For a flag that changes no result, such as a number of threads.
inline constexpr FlagRules local_flag{FlagRules::Ranks::may_differ, FlagRules::Resume::may_change,
                                      false};

/// One row gives a flag its place on the command line, in the config file, in --help, in the
/// checks between ranks and on resume, and in the run's files:
///
///     {"latent", 16, "Size of the code", {1, 1024}}
struct Flag {
  template <typename... Types>
  using ValueOrMember = std::variant<Types..., Types Options::*...>;

  std::string names;  ///< Without dashes in front, as in "weight-decay,wd". The first is the main.
  /// The default, whose type is the flag's; or the member of Options that holds the value.
  ValueOrMember<bool, int64_t, double, std::string, std::optional<int64_t>, std::optional<double>>
      value;
  std::string help;
  Accepts accepts{};
  FlagRules rules{};
  std::string group = "Task";  ///< Its heading in --help.
};

}  // namespace lockstep::train

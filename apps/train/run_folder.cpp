#include "train/run_folder.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <openssl/sha.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/tensor/version.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::reject;
using Json = nlohmann::ordered_json;

namespace {

constexpr int summary_format = 1;

/// True if the folder is new.
bool create_folder(const fs::path& path) {
  std::error_code error;
  const bool is_new = fs::create_directories(path, error);
  if (error) reject("cannot create the folder {}: {}", path.string(), error.message());
  if (access(path.c_str(), W_OK | X_OK) != 0) {
    reject("cannot write to the folder {}: {}", path.string(), internal::last_system_error());
  }
  return is_new;
}

fs::path create_default_folder(const std::string& app_name) {
  const std::string name =
      fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", app_name, fmt::localtime(std::time(nullptr)));
  fs::path path = name;
  for (int copy = 2; !create_folder(path); ++copy) path = fmt::format("{}-{}", name, copy);
  return path;
}

/// A path need not be valid UTF-8, and that must not cost the run its summary.
std::string as_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string sha256(const std::string& bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Json to_json(const std::optional<dist::ValidationResult>& validation) {
  if (!validation) return nullptr;
  return {{"samples", validation->samples},
          {"correct_top1", validation->correct_top1},
          {"correct_top5", validation->correct_top5},
          {"loss", validation->loss}};
}

Json to_json(const std::vector<Flag>& flags) {
  Json config;
  for (const Flag& flag : flags) {
    std::string key = flag.names.front();
    std::ranges::replace(key, '-', '_');
    Json& entry = config[key];
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (!std::same_as<T, std::monostate>) entry = value;
        },
        flag.get());
  }
  return config;
}

Json describe_environment(const dist::Membership& self) {
  utsname system{};
  uname(&system);
#ifdef __clang__
  const char* compiler = "clang " __clang_version__;
#else
  const char* compiler = "gcc " __VERSION__;
#endif
  Json environment = {
      {"lockstep", version()},
      {"compiler", compiler},
      {"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
      {"device", to_string(self.device)},
      {"instruction_set", cpu::instruction_set()},
      {"threads", cpu::threads()}};
  if (self.size > 1) environment["backend"] = self.backend == dist::Backend::nccl ? "nccl" : "gloo";
  if (self.device == Device::cpu()) return environment;
  environment["gpu"] = cuda::device_info(self.device.index).name;
  for (const auto& [name, number, problem] : cuda::components()) {
    if (problem.empty()) environment["cuda"][name] = number;
  }
  return environment;
}

Json with_scaling(Json json, const std::optional<Scaling>& scaling) {
  if (scaling)
    json.update({{"loss_scale", scaling->scale}, {"skipped_steps", scaling->skipped_steps}});
  return json;
}

std::string predictions_text(const dist::ValidationResult& validation) {
  std::string text;
  for (const dist::Prediction& sample : validation.predictions) {
    text += as_text({{"index", sample.index},
                     {"label", sample.label},
                     {"prediction", sample.predicted},
                     {"loss", sample.loss}});
  }
  return text;
}

}  // namespace

RunFolder::RunFolder(const std::string& app_name, const Config& config)
    : app_name_(app_name),
      is_evaluation_(config.evaluate),
      path_(config.save_dir.empty() ? create_default_folder(app_name) : fs::path(config.save_dir)) {
  create_folder(path_);
  lock_ = internal::FileDescriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some file systems have no locks, and any other error only means that.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    reject("another run is writing to {}; choose another --save-dir", path_.string());
  }
  for (const char* name : {"checkpoint.safetensors", "model.safetensors"}) {
    if (!config.overwrite && fs::exists(path_ / name)) {
      reject(
          "{} holds the {} of an earlier run; choose another --save-dir, or add --overwrite to "
          "replace its {}",
          path_.string(), name, is_evaluation_ ? "summary.json" : "files");
    }
  }
  if (is_evaluation_) return;
  const fs::path metrics = path_ / "metrics.jsonl";
  metrics_ = internal::FileDescriptor(
      open(metrics.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666));
  if (!metrics_.is_open()) {
    reject("cannot write {}: {}", metrics.string(), internal::last_system_error());
  }
}

void RunFolder::append(const StepRecord& record) {
  append_line(as_text(with_scaling({{"kind", "step"},
                                    {"epoch", record.epoch},
                                    {"step", record.step},
                                    {"lr", record.lr},
                                    {"loss", record.loss},
                                    {"images_per_second", record.images_per_second}},
                                   record.scaling)));
}

void RunFolder::append(const EpochRecord& record) {
  append_line(as_text({{"kind", "epoch"},
                       {"epoch", record.epoch},
                       {"step", record.step},
                       {"loss", record.loss},
                       {"images_per_second", record.images_per_second},
                       {"seconds", record.seconds},
                       {"validation", to_json(record.validation)}}));
}

void RunFolder::append_line(const std::string& line) {
  if (internal::write_all(metrics_.get(), line)) return;
  const std::string cause = internal::last_system_error();
  internal::fail("cannot write {}: {}", (path_ / "metrics.jsonl").string(), cause);
}

void RunFolder::save_results(const nn::Module& model, const RunRecord& run,
                             const std::vector<Flag>& flags, const dist::Membership& self) {
  const std::string weights = encode_safetensors({model.state_dict(), {{"format", "pt"}}});
  if (is_evaluation_ && run.validation) {
    internal::write_file_atomically(path_ / "predictions.jsonl", predictions_text(*run.validation));
  } else {
    internal::write_file_atomically(path_ / "model.safetensors", weights);
    fs::remove(path_ / "predictions.jsonl");  // Those of the weights that were just replaced.
  }

  const Json train =
      run.loss ? Json{{"loss", *run.loss}, {"images_per_second", run.images_per_second}} : Json();
  const Json summary = {{"format", summary_format},
                        {"app", app_name_},
                        {"world_size", self.size},
                        {"virtual_ranks", self.size},
                        {"steps", run.steps},
                        {"weights_sha256", sha256(weights)},
                        {"train", with_scaling(train, run.scaling)},
                        {"validation", to_json(run.validation)},
                        {"config", to_json(flags)},
                        {"environment", describe_environment(self)}};
  internal::write_file_atomically(path_ / "summary.json", as_text(summary, 2));
}

}  // namespace lockstep::train

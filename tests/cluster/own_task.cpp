// A user's task, which reads files, downloads and prints by itself where its flags say so.

#include <chrono>
#include <fstream>
#include <iostream>
#include <mutex>
#include <thread>

#include "lockstep/autograd/ops.h"
#include "lockstep/data/download.h"
#include "lockstep/nn/layers.h"
#include "lockstep/train/run.h"

namespace {

using namespace lockstep;  // NOLINT(google-build-using-namespace)

void read_if_named(const std::string& path) {
  if (!path.empty()) std::ifstream(path).get();
}

class Samples final : public data::Dataset {
 public:
  explicit Samples(const train::Options& options)
      : file_(options.get<std::string>("sample-file")),
        seconds_(options.get<double>("sample-seconds")),
        downloads_(options.get<bool>("sample-download")) {}

  int64_t size() const override { return 64; }
  std::string content_fingerprint() const override { return "samples"; }

  data::Sample get(int64_t index) const override {
    if (index == 5) read_if_named(file_);
    std::call_once(has_cache_, [this] {
      const auto start = std::chrono::steady_clock::now();
      while (std::chrono::steady_clock::now() - start < seconds_) {
      }
      if (downloads_) data::download_weights("owner/net");
    });
    return {Tensor::full({4}, static_cast<double>(index) / 64)};
  }

 private:
  std::string file_;
  std::chrono::duration<double> seconds_;
  bool downloads_;
  mutable std::once_flag has_cache_;
};

class OwnCallback final : public train::Callback {
 public:
  void on_step_end(train::Context& run) override {
    const train::Options& options = run.options();
    if (const auto bytes = options.get<int64_t>("chatter"); bytes > 0) {
      std::cout << run.steps_done() << std::string(bytes, '.') << std::endl;  // NOLINT
      std::cerr << "after step " << run.steps_done() << "\n";
    }
    if (run.steps_done() != 3) return;
    run.print("in step 3");
    std::this_thread::sleep_for(std::chrono::duration<double>(options.get<double>("long-step")));
  }
};

train::Data make_data(const train::Options& options) {
  read_if_named(options.get<std::string>("data-file"));
  const auto print = [](const std::string& line) { std::cerr << line + "\n"; };
  if (options.get<bool>("download")) data::download_weights("owner/net", {.on_progress = print});
  return {.train = std::make_shared<Samples>(options)};
}

}  // namespace

int main(int argc, char** argv) {
  constexpr train::FlagRules local = train::local_flag;
  const train::Task task{
      .name = "own_task",
      .data = make_data,
      .model = [](Rng& rng) { return nn::Linear({4, 1}, rng); },
      .loss = [](nn::Module& model,
                 const data::Batch& batch) { return mean(pow(model(batch.images), 2), {1}); },
      .flags = {{"data-file", "", "Read while the data is made", {}, local},
                {"sample-file", "", "Read for sample 5", {}, local},
                {"sample-seconds", 0.0, "Of computing for the first sample", {0, 60}, local},
                {"sample-download", false, "Fetch weights for the first sample", {}, local},
                {"download", false, "Fetch weights from the hub", {}, local},
                {"chatter", 0, "Bytes to print in each step", {0, 1e6}, local},
                {"long-step", 0.0, "Seconds that step 3 takes", {0, 60}, local}},
      .callbacks = {OwnCallback()},
      .defaults = {.epochs = 1, .batch_size = 4}};
  return train::run(task, argc, argv);
}

#include "logging/json.h"
#include "logging/run_folder.h"
#include "loop/device.h"
#include "loop/own_callbacks.h"

namespace lockstep::train {
namespace {

class MetricsFile final : public Callback {
 public:
  MetricsFile(const RunFolder& folder, const EpochProfile& profile)
      : folder_(folder), profile_(profile) {}

  void on_start(Context& run) override {
    run.on_rank_zero([&] { file_ = std::make_unique<LogFile>(folder_, metrics_name); });
  }

  void on_log(Context& run, const Log& log) override {
    Json line = {{"kind", "step"},   {"epoch", log.epoch},
                 {"step", log.step}, {"lr", log.lr},
                 {"loss", log.loss}, {"images_per_second", log.samples_per_second}};
    add_loss_scale(line, log.loss_scale);
    append(run, line);
  }

  void on_epoch_end(Context& run, const Log& log, const std::optional<Scores>& scores) override {
    Json line = {{"kind", "epoch"},
                 {"epoch", log.epoch},
                 {"step", log.step},
                 {"loss", log.loss},
                 {"images_per_second", log.samples_per_second},
                 {"seconds", log.seconds},
                 {"validation", as_json(scores, run.task().metrics)}};
    for (const TimeSplit& time : profile_.time_by_rank) {
      line["time"].push_back({{"data", time.data},
                              {"compute", time.compute},
                              {"communication", time.communication},
                              {"waiting", time.waiting},
                              {"other", time.other}});
    }
    if (!profile_.link_advice.empty()) {
      line["bytes_sent_per_step"] = profile_.bytes_sent_per_step;
      line["link_advice"] = profile_.link_advice;
    }
    append(run, line);
  }

 private:
  void append(Context& run, Json& line) {
    const std::string link = describe_link(run.options(), run.group().size());
    if (!link.empty()) line["simulated_link"] = link;
    run.on_rank_zero([&] { file_->append(as_text(line) + "\n"); });
  }

  const RunFolder& folder_;
  const EpochProfile& profile_;
  std::unique_ptr<LogFile> file_;
};

}  // namespace

std::shared_ptr<Callback> metrics_file(const RunFolder& folder, const EpochProfile& profile) {
  return std::make_shared<MetricsFile>(folder, profile);
}

}  // namespace lockstep::train

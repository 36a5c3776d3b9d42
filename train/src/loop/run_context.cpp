#include "loop/run_context.h"

#include <cmath>
#include <sstream>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/escape.h"
#include "lockstep/tensor/ops.h"

#include "logging/json.h"
#include "loop/agreement.h"
#include "loop/device.h"
#include "loop/own_callbacks.h"
#include "text/utf8.h"

namespace lockstep::train {
namespace {

/// Keeps the names in a task's state apart from those that the trainer has, now or later.
constexpr std::string_view task_prefix = "task.";

template <typename Map>
void add_entries(Map& all, const Map& own, std::string_view prefix) {
  for (const auto& [name, value] : own) {
    internal::require(all.emplace(std::string(prefix) + name, value).second,
                      "two callbacks save something named \"{}\"", name);
  }
}

template <typename Map>
Map entries_of_task(const Map& all) {
  Map own;
  for (const auto& [name, value] : all) {
    if (name.starts_with(task_prefix)) own[name.substr(task_prefix.size())] = value;
  }
  return own;
}

/// Unlike the model's buffers, its parameters are the same on all ranks.
StateDict without_buffers(StateDict state, const nn::Module& model) {
  for (const auto& [name, buffer] : model.named_buffers()) state.erase(name);
  return state;
}

std::string as_printable(const std::string& line) {
  return internal::escape_controls(as_valid_utf8(line), "\n\t");
}

std::unique_ptr<dist::SlowLink> make_slow_link(const Options& options, dist::ProcessGroup& group) {
  const std::optional<dist::LinkOptions> link = simulated_link(options);
  return link ? std::make_unique<dist::SlowLink>(group, *link) : nullptr;
}

}  // namespace

RunContext::RunContext(Task task, Options given, dist::ProcessGroup& real_group)
    : task_(std::move(task)),
      prepared_(prepare(task_, std::move(given), real_group)),
      real_group_(real_group),
      slow_link_(make_slow_link(prepared_.setup.options, real_group)),
      tracer_(slow_link_ ? *slow_link_ : real_group),
      ddp_(*prepared_.model, tracer_, ddp_options(prepared_.setup.options)),
      average_(prepared_.setup.options, *prepared_.model),
      progress_{.step = prepared_.plan.first_step,
                .epochs_done = prepared_.setup.options.start_epoch},
      meter_(prepared_.plan, progress_, real_group.device()),
      callbacks_(task_.callbacks.begin(), task_.callbacks.end()),
      console_(real_group.rank() == 0) {
  const Options& settled = prepared_.setup.options;
  if (!settled.evaluate)
    step_ = std::make_unique<TrainStep>(task_, settled, prepared_.plan, ddp_, tracer_, console_,
                                        &average_);
  add_own_callbacks();
  if (prepared_.resume) restore(*prepared_.resume);
}

void RunContext::add_own_callbacks() {
  const Options& settled = prepared_.setup.options;
  callbacks_.push_back(console_log(console_, prepared_, meter_));
  if (settled.tensorboard)
    callbacks_.push_back(tensorboard_log(folder_, prepared_.resume.has_value()));
  if (!settled.evaluate) {
    callbacks_.push_back(metrics_file(folder_, profile_));
    callbacks_.push_back(
        best_weights(task_, prepared_.setup, [this](const Log& log, const Scores& scores) {
          notify(&Callback::on_best_weights, log, scores);
        }));
    callbacks_.push_back(early_stopping(task_, prepared_.setup));
    callbacks_.push_back(checkpoints());
  }
  if (settled.explain || settled.trace)
    callbacks_.push_back(
        profiler(console_, folder_, tracer_, real_group_, ddp_, meter_, started_, profile_));
  callbacks_.push_back(result_files(folder_, prepared_, progress_, ddp_, details_));
  callbacks_.push_back(html_report(folder_));
}

void RunContext::restore(Resume& resume) {
  const Plan& steps = prepared_.plan;
  Checkpoint& checkpoint = resume.checkpoint;
  if (!step_) {
    progress_ = {checkpoint.progress.step, checkpoint.progress.epochs_done};
  } else {
    progress_ = checkpoint.progress;
    progress_.is_stretched |= stretches_schedule(prepared_.setup.options, resume);
    progress_.has_mixed_arithmetic |= entry_of(checkpoint.provenance.platform, "arithmetic") !=
                                      entry_of(prepared_.provenance.platform, "arithmetic");
    if (progress_.step > steps.last_step) {
      internal::reject("cannot resume: the checkpoint is at step {}, past --max-steps {}",
                       progress_.step - steps.first_step, steps.last_step - steps.first_step);
    }
    step_->load_from(checkpoint);
    average_.load_from(checkpoint);
  }
  const CallbackState of_task{entries_of_task(checkpoint.callbacks.values),
                              entries_of_task(checkpoint.callbacks.tensors)};
  for (size_t i = 0; i < callbacks_.size(); ++i)
    callbacks_[i]->on_load(i < task_.callbacks.size() ? of_task : checkpoint.callbacks);
  checkpoint.raw_model = checkpoint.optimizer = checkpoint.comm_hook =
      checkpoint.callbacks.tensors = {};
}

void RunContext::print(const std::string& line) {
  console_.print(as_printable(line));
}

void RunContext::warn(const std::string& line) {
  console_.warn(as_printable(line));
}

void RunContext::add_detail(const std::string& key, const std::string& json) {
  internal::require(Json::accept(json), "add_detail: the value of \"{}\" is not JSON", key);
  for (const char* own :
       {"format", "app", "world_size", "virtual_ranks", "config", "command", "caveats",
        "sample_noun", "metrics", "simulated_link", "sharding", "buckets"})
    internal::require(key != own, "add_detail: the key \"{}\" is taken", key);
  details_[key] = json;
}

void RunContext::on_rank_zero(const std::function<void()>& action) {
  succeed_together(tracer_, [&] {
    if (tracer_.rank() != 0) return;
    // A task's callbacks write by way of this name.
    if (folder_.is_open()) prepared_.setup.options.save_dir = folder_.locate();
    action();
  });
  folders_.mirror();
}

void RunContext::open_folder() {
  Options& settled = prepared_.setup.options;
  std::optional<Resume>& resume = prepared_.resume;
  if (resume) {
    for (const std::string& warning : resume->warnings) console_.warn(warning);
  }
  for (const std::string& warning : folders_.open(task_.name, settled, resume))
    console_.warn(warning);
  if (resume) std::string().swap(resume->bytes);
  // Callbacks know only of rank 0's folder.
  settled.save_dir = from_rank_zero(tracer_, settled.save_dir);
}

void RunContext::write_from_weights(const std::string& file_name,
                                    const std::function<Safetensors()>& make,
                                    SaveFolders::Encode encode, const StateDict& common,
                                    const std::function<void(const std::string&)>& written) {
  Safetensors file;
  std::string bytes;
  on_rank_zero([&] {
    internal::require(folder_.is_open(), "{} cannot be saved before on_start()", file_name);
    release_cached_memory();  // Or the file would come on top of what a step needs.
    // The loss comes before a step's update, so it cannot vouch for the latest one.
    for (const StateDict& state : {average_.raw_model(), average_.model()}) {
      for (const auto& [name, tensor] : state) {
        if (tensor.numel() > 0 && !std::isfinite(max(abs(tensor)).item()))
          report_divergence(name, progress_.step);
      }
    }
    file = make();
    bytes = encode(file);
    folder_.write_unrecorded(file_name, bytes);
    if (written) written(bytes);
  });
  folders_.copy_tensors(file_name, std::move(file), std::move(bytes), common, encode);
}

std::string RunContext::save_weights(const std::string& file_name) {
  std::string sha256;
  write_from_weights(
      file_name, [&] { return weights_file(average_.model(), data().model_card); },
      encode_safetensors, without_buffers(average_.model(), model()),
      [&](const std::string& bytes) { sha256 = internal::Digest().add(bytes).finish(); });
  return from_rank_zero(tracer_, sha256);
}

void RunContext::save_checkpoint() {
  internal::require(step_ != nullptr, "--evaluate saves no checkpoint");
  is_checkpoint_due_ = is_in_task_callback_;
  if (is_checkpoint_due_) return;
  if (!meter_.is_flushed()) flush();
  Checkpoint checkpoint{.task = task_.name,
                        .job = prepared_.job,
                        .run_id = prepared_.run_id,
                        .settings = settings_of(task_, options()),
                        .provenance = prepared_.provenance,
                        .model_card = data().model_card,
                        .progress = progress_,
                        .model = average_.model(),
                        .raw_model = average_.raw_model()};
  step_->save_to(checkpoint);
  for (size_t i = 0; i < callbacks_.size(); ++i) {
    CallbackState state;
    callbacks_[i]->on_save(state);
    const std::string_view prefix = i < task_.callbacks.size() ? task_prefix : "";
    add_entries(checkpoint.callbacks.values, state.values, prefix);
    add_entries(checkpoint.callbacks.tensors, state.tensors, prefix);
  }
  Checkpoint common;
  common.model = without_buffers(checkpoint.model, model());
  common.raw_model = without_buffers(checkpoint.raw_model, model());
  common.optimizer = checkpoint.optimizer;
  common.scaler = checkpoint.scaler;
  write_from_weights(
      checkpoint_name, [&] { return checkpoint_file(checkpoint); }, encode_with_checksum,
      tensors_of(common));
}

void RunContext::note_skipped(const data::Dataset& dataset,
                              const std::vector<data::SkippedSample>& samples) {
  for (const auto& [index, cause] : samples)
    unshared_skips_ += dataset.sample_name(index) + '\0' + cause + '\0';
}

void RunContext::share_skipped() {
  if (!data().skip_bad_samples) return;
  for (const std::string& news :
       dist::all_gather_strings(tracer_, std::exchange(unshared_skips_, {}))) {
    std::istringstream fields(news);
    for (std::string name, cause;
         std::getline(fields, name, '\0') && std::getline(fields, cause, '\0');) {
      if (progress_.skipped_samples.contains(name)) continue;
      succeed_together(tracer_, [&] { notify(&Callback::on_skip, cause); });
      progress_.skipped_samples[name] = cause;
    }
  }
}

void RunContext::flush() {
  share_skipped();
  meter_.flush(tracer_, step_->may_overflow());
}

}  // namespace lockstep::train

#include "loop/step.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/dist/compression.h"
#include "lockstep/dist/sync_batch_norm.h"
#include "lockstep/internal/check.h"

#include "loop/device.h"
#include "loop/optimizers.h"
#include "loop/parameter_groups.h"
#include "loop/seeds.h"

namespace lockstep::train {

using dist::Activity;

namespace {

/// An optimiser numbers its state group by group. A checkpoint follows the model's order, so that
/// other groups cannot give a parameter another's state.
StateDict renumbered(const StateDict& state, const std::vector<Variable>& from,
                     const std::vector<Variable>& to) {
  StateDict result;
  for (const auto& [name, tensor] : state) {
    const Variable& parameter = from.at(std::stoul(name));
    const auto found = std::ranges::find_if(to, [&](auto& one) { return one.is_same(parameter); });
    result[std::to_string(found - to.begin()) + name.substr(name.find('.'))] = tensor;
  }
  return result;
}

/// Null for --compress none.
std::shared_ptr<dist::CommHook> compression_hook(const Options& options,
                                                 const dist::DistributedDataParallel& model,
                                                 const std::optional<nn::LossScaler>& scaler) {
  const auto compress = options.get<std::string>("compress");
  if (compress == "none") return nullptr;
  if (compress == "bf16") return std::make_shared<dist::Bf16CompressHook>();
  return std::make_shared<dist::PowerSgdHook>(
      model, dist::PowerSgdOptions{.rank = options.get<int64_t>("powersgd-rank"),
                                   .seed = rng_for(options, Randomness::compression).next(),
                                   .loss_scaler = scaler ? &*scaler : nullptr});
}

}  // namespace

dist::DdpOptions ddp_options(const Options& options) {
  dist::DdpOptions ddp{.bucket_mb = options.bucket_mb, .virtual_ranks = options.virtual_ranks};
  if (options.sync == "naive") ddp.sync = dist::SyncMode::naive;
  if (options.sync == "bucketed") ddp.sync = dist::SyncMode::bucketed;
  return ddp;
}

data::LoaderOptions loader_options(const Options& options, const Data& data, data::Split split,
                                   Device device) {
  const bool trains = split == data::Split::train;
  const auto skip = trains ? data::OnBadPicture::replace : data::OnBadPicture::leave_out;
  return {.batch_size = trains ? options.batch_size : options.val_batch_size,
          .drop_last = trains && options.drop_last,
          .workers = static_cast<int>(options.workers),
          .seed = rng_for(options, Randomness::augmentation).next(),
          .transform = trains ? data.train_transform : data.validation_transform,
          .normalize = data.normalize,
          .device = device,
          .on_bad_picture = data.skip_bad_samples ? skip : data::OnBadPicture::stop};
}

Variable losses_of(const Task& task, nn::Module& model, const data::Batch& batch, Rng& rng,
                   const Options& options) {
  const Variable losses = task.loss(model, batch, rng, options);
  internal::require(losses.defined(), "Task: its loss is undefined");
  internal::require(losses.shape() == Shape{batch.size()},
                    "Task: its loss must have a value for each sample, [{}], but has the shape {}; "
                    "use nn::Reduction::none, and take the mean over the other dimensions",
                    batch.size(), losses.shape());
  internal::require(losses.requires_grad() || !grad_enabled(),
                    "Task: its loss depends on no parameter; value() cuts a result off from them");
  return losses.to(DType::float32);
}

TrainStep::Input::Input(Holder<const data::Dataset> set, data::LoaderOptions loading, int64_t epoch,
                        std::vector<std::vector<int64_t>> indices)
    : dataset(std::move(set)),
      unused_sampler(dataset->size()),
      loader(*dataset, unused_sampler, std::move(loading)),
      batches(internal::LoaderAccess::epoch_of(loader, epoch, std::move(indices))) {}

TrainStep::TrainStep(const Task& task, const Options& options, const Plan& plan,
                     dist::DistributedDataParallel& model, dist::Tracer& tracer, Console& console,
                     WeightAverage* average)
    : task_(task),
      options_(options),
      plan_(plan),
      model_(model),
      tracer_(tracer),
      average_(average),
      virtual_ranks_(model.own_virtual_ranks()),
      optimizer_(make_optimizer(options, parameter_groups(task, model.module(), options), tracer)),
      schedule_(make_schedule(options, plan.steps_per_epoch)) {
  if (options.sync_bn) dist::convert_sync_batch_norm(model.module(), tracer);
  if (options.precision == "fp16") scaler_.emplace(model.module(), *optimizer_);
  comm_hook_ = task.comm_hook ? task.comm_hook : compression_hook(options, model, scaler_);
  if (comm_hook_) model.register_comm_hook(comm_hook_);
  const int64_t batches = std::ssize(virtual_ranks_) * std::ssize(batch_sizes(0));
  losses_ = Tensor::zeros({batches}, {.device = tracer.device()});
  if (uses_cuda_graph(task, options, plan, tracer.membership()))
    graph_.emplace(model, tracer, console);
}

void TrainStep::start_epoch(const Data& data, int64_t number) {
  const int64_t epoch = number / plan_.steps_per_epoch;
  const int64_t end = (epoch + 1) * plan_.steps_per_epoch;
  std::vector<std::vector<int64_t>> shards;
  for (const int rank : virtual_ranks_) {
    const data::DistributedSamplerOptions place{
        .rank = rank, .world_size = plan_.virtual_ranks, .seed = sampler_seed(options_)};
    shards.push_back(data::DistributedSampler(data.train->size(), place).indices(epoch));
  }
  std::vector<std::vector<int64_t>> batches;
  for (int64_t step = number; step < end; ++step) {
    for (const std::vector<int64_t>& shard : shards) {
      auto next = shard.begin() + step % plan_.steps_per_epoch * plan_.samples_per_step;
      for (const int64_t size : batch_sizes(step)) {
        batches.emplace_back(next, next + size);
        next += size;
      }
    }
  }
  input_.reset();
  input_ = std::make_unique<Input>(
      data.train, loader_options(options_, data, data::Split::train, tracer_.device()), epoch,
      std::move(batches));
}

std::vector<data::SkippedSample> TrainStep::run(int64_t number, LossMeter& meter) {
  const std::vector<int64_t> sizes = batch_sizes(number);
  const int64_t batches = std::ssize(virtual_ranks_) * std::ssize(sizes);
  std::vector<data::SkippedSample> skipped;
  const auto take = [&](auto batch) {
    if (!batch) throw Error("the epoch has fewer batches than were planned");
    skipped.insert(skipped.end(), batch->skipped.begin(), batch->skipped.end());
    return *std::move(batch);
  };

  if (graph_ && !graph_->has_given_up() && !tracer_.is_in_step()) {
    StepGraph::Step step{
        .number = number,
        .batches = {},
        .may_replay = std::reduce(sizes.begin(), sizes.end()) == plan_.samples_per_step,
        .compute = [&](const StepGraph::BatchAt& batch_at) { compute(number, batch_at); }};
    for (int64_t i = 0; i < batches; ++i)
      step.batches.push_back(take(internal::next_raw(input_->batches)));
    graph_->run(step);
  } else {
    if (graph_) graph_->reset();  // A traced step cannot borrow its memory.
    compute(number, [&](int64_t /*index*/) { return take(input_->batches.next()); });
  }
  for (int64_t i = 0; i < batches; ++i)
    meter.add(virtual_ranks_[i / sizes.size()], losses_.select(0, i), sizes[i % sizes.size()]);
  return skipped;
}

void TrainStep::end_epoch() {
  if (graph_) graph_->reset();
}

std::vector<int64_t> TrainStep::batch_sizes(int64_t number) const {
  const int64_t used = number % plan_.steps_per_epoch * plan_.samples_per_step;
  std::vector<int64_t> sizes;
  for (int64_t left = std::min(plan_.samples_per_step, plan_.samples_per_epoch - used); left > 0;
       left -= options_.batch_size) {
    sizes.push_back(std::min(left, options_.batch_size));
  }
  return sizes;
}

/// All that a CUDA graph holds. It may depend on `number` only through the two `for_step` calls.
void TrainStep::compute(int64_t number, const StepGraph::BatchAt& batch_at) {
  const std::vector<int64_t> sizes = batch_sizes(number);
  const auto samples = static_cast<double>(std::reduce(sizes.begin(), sizes.end()));
  optimizer_->zero_grad();
  if (scaler_) scaler_->begin_step();
  for (int64_t index = 0; const int virtual_rank : virtual_ranks_) {
    // One batch, or with --accumulate several.
    for (size_t micro_batch = 0; micro_batch < sizes.size(); ++micro_batch, ++index) {
      const data::Batch batch = tracer_.run(Activity::data, [&] { return batch_at(index); });
      const auto rng = [&](Randomness purpose) {
        return internal::fork_for_step(rng_for(options_, purpose), number)
            .fork(virtual_rank)
            .fork(micro_batch);
      };
      model_.module().reseed(rng(Randomness::dropout));
      const double weight = static_cast<double>(batch.size()) / samples;
      const bool is_last = micro_batch + 1 == sizes.size();
      losses_.select(0, index).copy_from(
          forward_and_backward(batch, rng(Randomness::loss), weight, is_last));
    }
  }
  tracer_.run(Activity::optimizer, [&] { update(number); });
}

Tensor TrainStep::forward_and_backward(const data::Batch& batch, Rng rng, double weight,
                                       bool is_last) {
  const Autocast autocast(compute_type(options_), optimizer_->parameters());
  const Variable loss = tracer_.run(Activity::forward, [&] {
    return model_.track(mean(losses_of(task_, model_.module(), batch, rng, options_)));
  });
  const Variable weighted = scaler_ ? scaler_->scale(loss * weight) : loss * weight;
  if (is_last) {
    tracer_.backward(weighted);
  } else {
    const auto local_only = model_.no_sync();
    tracer_.backward(weighted);
  }
  return loss.value();
}

void TrainStep::update(int64_t number) {
  if (scaler_) scaler_->unscale();
  if (options_.clip_grad_norm)
    nn::clip_grad_norm(optimizer_->parameters(), *options_.clip_grad_norm);
  internal::set_lr_for_step(*optimizer_, schedule_, number);
  scaler_ ? scaler_->step() : optimizer_->step();
  if (average_ != nullptr) average_->update();
}

Log TrainStep::complete(Log log) const {
  log.lr = schedule_(log.step - 1);
  if (scaler_) log.loss_scale = {scaler_->current_scale(), scaler_->skipped_steps()};
  return log;
}

void TrainStep::save_to(Checkpoint& checkpoint) const {
  checkpoint.optimizer =
      renumbered(optimizer_->state_dict(), optimizer_->parameters(), model_.module().parameters());
  if (scaler_) checkpoint.scaler = scaler_->state_dict();
  if (comm_hook_) checkpoint.comm_hook = comm_hook_->state_dict();
}

void TrainStep::load_from(const Checkpoint& checkpoint) {
  optimizer_->load_state_dict(
      renumbered(checkpoint.optimizer, model_.module().parameters(), optimizer_->parameters()));
  if (scaler_) scaler_->load_state_dict(checkpoint.scaler);
  if (comm_hook_) comm_hook_->load_state_dict(checkpoint.comm_hook);
}

}  // namespace lockstep::train

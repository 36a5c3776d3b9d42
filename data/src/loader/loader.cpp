#include "lockstep/data/loader.h"

#include <algorithm>
#include <span>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/gpu_input.h"
#include "lockstep/internal/uploader.h"

#include "loader/collate.h"
#include "loader/cutouts.h"
#include "loader/normalize.h"
#include "loader/prefetcher.h"

namespace lockstep::data {

using internal::RawBatch;
using internal::reject;
using internal::require;

namespace {

std::unique_ptr<internal::Uploader> uploader_for(const LoaderOptions& options) {
  if (options.device == Device::cpu()) return nullptr;
  // A slot for each batch that is ahead, and one for the batch that is being taken.
  return internal::make_uploader(options.device,
                                 Prefetcher::batches_per_worker * options.workers + 1);
}

}  // namespace

struct Loader::State {
  State(const Dataset& samples, const Sampler& order, LoaderOptions settings)
      : dataset(samples),
        sampler(order),
        options(std::move(settings)),
        reader(dataset, options),
        normalize(options.normalize, options.device),
        uploader(uploader_for(options)),
        planner(uploader ? CutoutPlanner::of(dataset, options) : std::nullopt),
        prefetcher(options.workers) {}

  using Resident = std::shared_ptr<const ResidentPictures>;

  void start(int64_t epoch, int64_t batches,
             const std::function<std::span<const int64_t>(int64_t)>& indices_of) {
    Resident resident;
    if (planner && batches > 0)
      resident = ResidentPictures::of(dataset, indices_of(0).front(), options.device);
    prefetcher.start(batches, [=, this](int64_t batch) {
      return make_batch(resident, epoch, indices_of(batch));
    });
    ++pass;
  }

  Prefetcher::Finish make_batch(const Resident& resident, int64_t epoch,
                                std::span<const int64_t> indices) const {
    if (resident && planner) {
      if (const auto plan = planner->plan(*resident, epoch, indices))
        return send(from_cutouts(resident, *plan, indices));
    }
    return from_samples(epoch, indices);
  }

  RawBatch from_cutouts(const Resident& resident, const CutoutPlanner::Plan& plan,
                        std::span<const int64_t> indices) const {
    normalize.check_channels(plan.shape);
    RawBatch raw{.inputs = {plan.cutouts},
                 .size = std::ssize(indices),
                 .recipe = fmt::format("{} from set {};{}", plan.shape, resident->serial_number(),
                                       normalize.recipe())};
    raw.finish = [this, resident, shape = plan.shape,
                  chosen = std::vector(indices.begin(), indices.end())](
                     const std::vector<Tensor>& inputs) {
      Batch batch{
          .images =
              Tensor::empty(shape, {.device = options.device, .layout = Layout::channels_last}),
          .labels = Tensor::empty({shape[0]}, {.dtype = DType::int64, .device = options.device}),
          .indices = chosen};
      internal::cut_out_batch(batch.images, batch.labels, resident->on_gpu(), inputs.front(),
                              normalize.constants_on_gpu());
      return batch;
    };
    return raw;
  }

  Prefetcher::Finish from_samples(int64_t epoch, std::span<const int64_t> indices) const {
    Batch batch = collate(reader, epoch, indices);
    if (batch.indices.empty()) return without_samples(std::move(batch.skipped));

    const bool has_images = batch.images.defined();
    if (has_images && !uploader) batch.images = normalize(std::move(batch.images));
    RawBatch raw{.size = batch.size(),
                 .skipped = batch.skipped,
                 .recipe = has_images ? normalize.recipe() : ""};
    if (has_images) raw.inputs.push_back(std::exchange(batch.images, {}));
    raw.inputs.push_back(std::exchange(batch.labels, {}));
    for (auto& [name, tensor] : batch.tensors) {
      raw.inputs.push_back(std::exchange(tensor, {}));
      raw.recipe += fmt::format("{}:{};", name.size(), name);
    }
    raw.finish = [this, has_images, rest = std::move(batch)](const std::vector<Tensor>& inputs) {
      Batch whole = rest;
      auto next = inputs.begin();
      if (has_images) whole.images = uploader ? normalize(*next++) : *next++;
      whole.labels = *next++;
      for (auto& [name, tensor] : whole.tensors) tensor = *next++;
      return whole;
    };
    return send(std::move(raw));
  }

  /// Takes the inputs from the host to the device.
  Prefetcher::Finish send(RawBatch raw) const {
    if (!uploader) return [ready = std::move(raw)]() mutable { return std::move(ready); };
    auto arrival = uploader->send(std::exchange(raw.inputs, {}));
    return [arrival = std::move(arrival), ready = std::move(raw)]() mutable {
      ready.inputs = arrival();
      return std::move(ready);
    };
  }

  Prefetcher::Finish without_samples(std::vector<SkippedSample> skipped) const {
    RawBatch raw{.skipped = skipped, .recipe = "no samples"};
    raw.finish = [device = options.device, bad = std::move(skipped)](const auto& /*inputs*/) {
      return Batch{.images = Tensor::empty({0}, {.device = device}),
                   .labels = Tensor::empty({0}, {.dtype = DType::int64, .device = device}),
                   .skipped = bad};
    };
    return [raw] { return raw; };
  }

  const Dataset& dataset;
  const Sampler& sampler;
  const LoaderOptions options;
  const SampleReader reader;
  const Normalizer normalize;
  const std::unique_ptr<internal::Uploader> uploader;
  /// Set if a GPU could do the work of the transform.
  const std::optional<CutoutPlanner> planner;
  /// Counts the calls of epoch(), so that an abandoned Epoch can tell.
  uint64_t pass = 0;
  /// Last, so that its threads end before anything that they read.
  Prefetcher prefetcher;
};

Loader::Loader(const Dataset& dataset, const Sampler& sampler, LoaderOptions options) {
  if (options.batch_size < 1) {
    reject("Loader: the batch size must be at least 1, not {}", options.batch_size);
  }
  if (options.workers < 0) reject("Loader: cannot have {} workers", options.workers);
  state_ = std::make_unique<State>(dataset, sampler, std::move(options));
}

Loader::Loader(Loader&& other) noexcept = default;
Loader& Loader::operator=(Loader&& other) noexcept = default;
Loader::~Loader() = default;

int64_t Loader::samples() const {
  const int64_t count = state_->sampler.size();
  return state_->options.drop_last ? count - count % state_->options.batch_size : count;
}

int64_t Loader::batches() const {
  const int64_t count = samples();
  return count == 0 ? 0 : (count - 1) / state_->options.batch_size + 1;
}

Loader::Epoch Loader::epoch(int64_t number, int64_t first_batch) & {
  require(0 <= first_batch && first_batch <= batches(),
          "Loader: cannot start at batch {} of an epoch of {}", first_batch, batches());
  State& state = *state_;
  const auto order = std::make_shared<const std::vector<int64_t>>(state.sampler.indices(number));
  require(std::ssize(*order) == state.sampler.size(),
          "Loader: the sampler gave {} indices, but its size is {}", order->size(),
          state.sampler.size());
  const int64_t size = state.dataset.size();
  for (const int64_t index : *order) {
    require(index >= 0 && index < size, "Loader: the sampler chose sample {} of a data set of {}",
            index, size);
  }

  state.start(number, batches() - first_batch, [=, &state](int64_t batch) {
    const auto batch_size = static_cast<size_t>(state.options.batch_size);
    const auto rest = std::span(*order).subspan((first_batch + batch) * batch_size);
    return rest.first(std::min(rest.size(), batch_size));
  });
  return {state, state.pass};
}

std::optional<Batch> Loader::Epoch::next() {
  const std::optional<RawBatch> raw = internal::next_raw(*this);
  if (!raw) return std::nullopt;
  return raw->finish(raw->inputs);
}

Loader::Epoch::Iterator& Loader::Epoch::Iterator::operator++() {
  batch_ = {};  // The next batch can then have its memory.
  batch_ = epoch_->next().value_or(Batch{});
  return *this;
}

}  // namespace lockstep::data

lockstep::data::Loader::Epoch lockstep::internal::LoaderAccess::epoch_of(
    data::Loader& loader, int64_t number, std::vector<std::vector<int64_t>> batches) {
  const auto all = std::make_shared<const decltype(batches)>(std::move(batches));
  data::Loader::State& state = *loader.state_;
  state.start(number, std::ssize(*all), [all](int64_t batch) { return std::span((*all)[batch]); });
  return {state, state.pass};
}

std::optional<lockstep::internal::RawBatch> lockstep::internal::next_raw(
    data::Loader::Epoch& epoch) {
  require(epoch.pass_ == epoch.state_->pass,
          "Loader: this epoch was abandoned when another was started");
  return epoch.state_->prefetcher.next();
}

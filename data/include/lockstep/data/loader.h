#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/batch.h"
#include "lockstep/data/dataset.h"
#include "lockstep/data/sampler.h"
#include "lockstep/data/transforms.h"

namespace lockstep::data {

/// A pixel x becomes (x / 255 - mean) / std, and a float32 value (x - mean) / std.
/// Each list has a number per channel, or one for all channels.
struct Normalization {
  std::vector<double> mean{0.0};
  std::vector<double> std{1.0};
};

/// What a loader does when reading a sample throws BadPicture.
enum class OnBadPicture {
  /// The exception reaches the caller in place of the batch.
  stop,
  /// Takes the next index that can be read, wrapping at the end, with that index's augmentation.
  replace,
  /// The batch gets shorter. With no sample left it still arrives, with images and labels of shape
  /// [0] and no named tensors.
  leave_out,
};

struct LoaderOptions {
  int64_t batch_size = 1;
  /// Leaves out a last batch that would be short.
  bool drop_last = false;
  /// Threads that load ahead. With 0, the caller loads each batch. The batches are the same.
  int workers = 1;
  /// A sample's transform draws from Rng(seed).fork(epoch).fork(index in the data set).
  uint64_t seed = 0;
  Transform transform{};
  Normalization normalize{};
  /// Where the batches arrive. Pictures travel to a GPU as bytes, while it computes, and are
  /// normalised there to the same bits. Those of a TensorDataset of up to 1 GiB stay there, if the
  /// transform only crops and flips.
  Device device{};
  OnBadPicture on_bad_picture = OnBadPicture::stop;
};

}  // namespace lockstep::data

namespace lockstep::internal {
struct LoaderAccess;
}  // namespace lockstep::internal

namespace lockstep::data {

/// Reads the samples that a sampler chooses, and makes batches of them ahead of time.
/// One thread at a time may use a loader. The data set and the sampler must outlive it.
class Loader {
 public:
  class Epoch;

  Loader(const Dataset& dataset, const Sampler& sampler, LoaderOptions options = {});
  Loader(const Dataset&&, const Sampler&, LoaderOptions = {}) = delete;
  Loader(const Dataset&, const Sampler&&, LoaderOptions = {}) = delete;
  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&& other) noexcept;
  ~Loader();

  /// Starts to load an epoch, and abandons the one before if that is unfinished. To resume an
  /// epoch, name its `first_batch`: those before it are not read.
  Epoch epoch(int64_t number, int64_t first_batch = 0) &;

  /// The number of batches in each epoch.
  int64_t batches() const;
  /// The number of samples in those batches.
  int64_t samples() const;

 private:
  friend struct internal::LoaderAccess;
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace lockstep::data

namespace lockstep::internal {

/// A batch that has arrived on its device by copies alone: no kernel has run for it.
struct RawBatch {
  /// Dense, and on the device. They hold all that differs there from batch to batch.
  std::vector<Tensor> inputs{};
  int64_t size = 0;
  std::vector<data::SkippedSample> skipped{};
  /// If this and the inputs' shapes and types are equal, so are the kernels that finish() launches
  /// and the values of their constants, even for another Loader.
  std::string recipe{};
  /// Takes `inputs` or copies of them, which it does not change but may return. It only launches
  /// kernels, and may be called several times while the Loader lives.
  std::function<data::Batch(const std::vector<Tensor>& inputs)> finish{};
};

struct LoaderAccess {
  /// Loader::epoch() with these batches, which may differ in size, in place of the sampler's.
  static data::Loader::Epoch epoch_of(data::Loader& loader, int64_t number,
                                      std::vector<std::vector<int64_t>> batches);
};

/// Epoch::next() without its kernels, so that a CUDA graph can hold those.
std::optional<RawBatch> next_raw(data::Loader::Epoch& epoch);

}  // namespace lockstep::internal

namespace lockstep::data {

/// A single pass over the batches of an epoch, in order: by a for loop, or by calling next().
/// Whatever is thrown while a batch is loaded reaches the caller in place of that batch.
class Loader::Epoch {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const { return batch_; }
    const Batch* operator->() const { return &batch_; }
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_.labels.defined(); }

   private:
    friend class Epoch;
    explicit Iterator(Epoch& epoch) : epoch_(&epoch) { ++*this; }

    Epoch* epoch_;
    Batch batch_;
  };

  Iterator begin() { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

  /// Waits for the next batch. Returns nothing after the last.
  std::optional<Batch> next();

 private:
  friend class Loader;
  friend struct internal::LoaderAccess;
  friend std::optional<internal::RawBatch> internal::next_raw(Epoch& epoch);
  Epoch(State& state, uint64_t pass) : state_(&state), pass_(pass) {}

  State* state_;
  uint64_t pass_;
};

}  // namespace lockstep::data

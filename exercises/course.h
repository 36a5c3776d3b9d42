// What the exercises ask for. Each is written in its own folder, and this file stays as it is.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/autograd/ops.h"
#include "lockstep/data/loader.h"
#include "lockstep/dist/process_group.h"
#include "lockstep/nn/loss.h"
#include "lockstep/nn/module.h"
#include "lockstep/nn/optimizers.h"

// The engine's own answers are out of bounds.
#pragma GCC poison DistributedSampler ValidationSampler DistributedDataParallel
#pragma GCC poison ZeroRedundancyOptimizer

namespace course {

using namespace lockstep;

struct NotWritten : std::logic_error {
  using std::logic_error::logic_error;
};

/// Marks what is left for you to write.
[[noreturn]] inline void todo(const std::string& function = __builtin_FUNCTION(),
                              const std::string& file = __builtin_FILE(),
                              int line = __builtin_LINE()) {
  throw NotWritten(function + "() is not written yet: replace the todo() at " +
                   file.substr(file.rfind("exercises/")) + ":" + std::to_string(line));
}

// 1. A sampler

struct SamplerOptions {
  int rank = 0;
  int world_size = 1;
  uint64_t seed = 0;  ///< The same on all ranks.
};

/// Chooses one rank's share of the samples 0 to `count` - 1, anew in each epoch.
std::unique_ptr<data::Sampler> make_sampler(int64_t count, const SamplerOptions& options);

// 2. Averaging

/// Gives every rank the parameters and buffers of rank 0.
void broadcast_state(nn::Module& model, dist::ProcessGroup& group);

/// Replaces the gradient of each trainable parameter with its mean over the ranks.
void average_gradients(nn::Module& model, dist::ProcessGroup& group);

// 3. A ring all-reduce

/// Replaces `tensor`, a float32 vector, with its sum over the ranks.
void ring_all_reduce(const Tensor& tensor, dist::ProcessGroup& group);

// 4. Buckets

/// Parameters whose gradients travel together.
using Bucket = std::vector<Variable>;

/// Groups the trainable parameters, from the last to the first.
std::vector<Bucket> plan_buckets(const nn::Module& model, int64_t bucket_bytes);

/// The bucket's gradients, one after another, as one vector.
Tensor flatten_gradients(const Bucket& bucket);

/// The reverse: sets the bucket's gradients from such a vector.
void unflatten_gradients(const Tensor& flat, const Bucket& bucket);

/// Does what average_gradients() does, with one all-reduce for each bucket.
void average_buckets(const std::vector<Bucket>& buckets, dist::ProcessGroup& group);

// 5. Overlap

/// Starts to average the flattened gradients of the bucket with that index. Once the result has
/// been waited for, `flat` holds the average.
using CommHook = std::function<dist::Work(int index, Tensor flat)>;

/// The usual hook.
inline CommHook make_all_reduce_hook(dist::ProcessGroup& group) {
  return [&group](int /*index*/, Tensor flat) {
    return group.all_reduce(std::move(flat), dist::ReduceOp::average);
  };
}

/// While it lives, the model's backward passes hand each bucket to a hook as soon as they can.
class DataParallel {
 public:
  virtual ~DataParallel() = default;

  /// Called after each backward pass. When it returns, every gradient is the average.
  virtual void finish_backward() = 0;
};

std::unique_ptr<DataParallel> make_data_parallel(nn::Module& model, dist::ProcessGroup& group,
                                                 int64_t bucket_bytes, CommHook hook);

// 6. Validation

struct Score {
  int64_t samples = 0;
  int64_t correct = 0;  ///< The samples whose label has the largest logit.
  double loss = 0;      ///< The cross-entropy, as a mean over the samples.
};

/// Scores rank 0's classifier on the whole data set. The ranks share the work.
Score validate(nn::Module& model, const data::TensorDataset& dataset, int64_t batch_size,
               dist::ProcessGroup& group);

// 7. A sharded optimiser

/// Makes an ordinary optimiser, such as nn::Adam, for the given parameters.
using MakeOptimizer = std::function<std::unique_ptr<nn::Optimizer>(std::vector<Variable>)>;

/// Steps as `make_optimizer(parameters)` would, while each rank keeps only its share of the state.
std::unique_ptr<nn::Optimizer> make_sharded_optimizer(const std::vector<Variable>& parameters,
                                                      dist::ProcessGroup& group,
                                                      const MakeOptimizer& make_optimizer);

// 8. Compression

/// A hook that sends only one in `ratio` of a bucket's elements, and keeps the rest for later.
CommHook make_top_k_hook(dist::ProcessGroup& group, int64_t ratio);

// 9. Training

/// A hook that averages with ring_all_reduce().
CommHook make_ring_hook(dist::ProcessGroup& group);

struct TrainOptions {
  int64_t epochs = 1;
  int64_t batch_size = 32;  ///< On each rank.
  double lr = 2e-3;
  uint64_t seed = 0;
  int64_t bucket_bytes = 100'000;
};

/// Trains a classifier with Adam, and returns its score on `test`.
Score train(nn::Module& model, const data::TensorDataset& training, const data::TensorDataset& test,
            dist::ProcessGroup& group, const CommHook& hook, const TrainOptions& options);

}  // namespace course

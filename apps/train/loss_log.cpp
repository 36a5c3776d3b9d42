#include "train/loss_log.h"

#include "lockstep/tensor/ops.h"

namespace lockstep::train {

LossLog::LossLog(int shards, Device device)
    : shards_(shards), losses_(Tensor::zeros({1024}, {.device = device})) {}

void LossLog::add(int shard, const Tensor& loss, int64_t samples) {
  if (std::ssize(entries_) == losses_.numel()) losses_ = cat({losses_, losses_});
  losses_.select(0, std::ssize(entries_)).copy_from(loss);
  entries_.push_back({shard, samples});
}

std::vector<BatchLoss> LossLog::own() const {
  std::vector<BatchLoss> batches;
  for (const float loss : losses_.slice(0, 0, std::ssize(entries_)).to_vector()) {
    batches.push_back({loss, entries_[batches.size()].samples});
  }
  return batches;
}

std::vector<BatchLoss> LossLog::collect(dist::ProcessGroup& group) {
  // A column for each shard. All shards have had equally many batches, of the same sizes.
  std::vector<float> table;
  std::vector<int64_t> samples_by_row;
  std::vector<size_t> rows_filled(shards_);
  for (size_t i = 0; const auto [loss, samples] : own()) {
    const int shard = entries_[i++].shard;
    const size_t row = rows_filled[shard]++;
    if (row == samples_by_row.size()) samples_by_row.push_back(samples);
    table.resize(samples_by_row.size() * shards_);
    table[row * shards_ + shard] = loss;
  }
  entries_.clear();

  const Tensor whole = Tensor::from(table);
  group.all_reduce(whole).wait();  // Each cell is zero on all ranks but one.
  std::vector<BatchLoss> batches;
  for (const float loss : whole.to_vector())
    batches.push_back({loss, samples_by_row[batches.size() / shards_]});
  return batches;
}

}  // namespace lockstep::train

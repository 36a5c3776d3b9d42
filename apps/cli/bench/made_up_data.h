#pragma once

#include "lockstep/data/loader.h"
#include "lockstep/dist/process_group.h"
#include "lockstep/nn/layers.h"

#include "bench/request.h"
#include "vision/datasets.h"

namespace lockstep::cli::bench {

const vision::DatasetInfo& data_shape_of(const Request& request);
/// The network that the request names, fitted to that shape.
nn::Sequential make_model(const Request& request, Device device);

/// Full batches of noise without end, by the trainers' sampler, loader and augmentation.
class MadeUpData {
 public:
  MadeUpData(const Request& request, const dist::Membership& self);

  data::Batch next_batch();

 private:
  std::unique_ptr<data::Dataset> dataset_;
  data::DistributedSampler sampler_;
  data::Loader loader_;
  int64_t epoch_ = 0;
  data::Loader::Epoch batches_;
};

}  // namespace lockstep::cli::bench

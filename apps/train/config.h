#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/loader.h"

namespace lockstep::train {

/// A member for each flag. flags.cpp says what they mean.
struct Config {
  std::string data = "~/.cache/lockstep/datasets";
  std::string dataset{};
  bool download = false;
  bool dummy = false;
  bool no_augment = false;
  bool drop_last = false;
  int workers = 1;
  std::string image_size{};
  bool exif_orientation = false;
  bool skip_bad_images = false;

  std::string arch{};
  std::string init_from{};
  bool pretrained = false;
  bool sync_bn = false;

  std::string optimizer = "sgd";
  double lr = 0;
  std::optional<double> momentum = 0.9;
  bool nesterov = false;
  double weight_decay = 0;
  std::string lr_schedule = "cosine";
  double warmup_epochs = 0;
  double label_smoothing = 0;
  std::optional<double> clip_grad_norm{};
  int64_t accumulate = 1;

  int64_t epochs = 0;
  int64_t start_epoch = 0;
  std::optional<int64_t> max_steps{};
  std::optional<int64_t> patience{};
  int64_t batch_size = 0;
  std::optional<int64_t> global_batch_size{};
  int64_t val_batch_size = 0;
  bool evaluate = false;
  bool no_validate = false;

  std::optional<int> rank{};
  std::optional<int> world_size{};
  std::optional<int> local_rank{};
  std::string dist_url = "env://";
  std::string dist_backend = "auto";
  double dist_timeout = 600;
  bool multiprocessing_distributed = false;
  std::optional<int> virtual_ranks{};
  std::string sync = "overlap";
  double bucket_mb = 25;
  std::optional<double> simulated_latency_ms{};
  std::optional<double> simulated_mbps{};

  std::string device = "auto";
  std::optional<int> gpu{};
  std::optional<int> threads{};
  std::string precision = "fp32";
  int64_t seed = 0;
  bool no_deterministic = false;

  std::string save_dir{};
  bool overwrite = false;
  std::optional<int64_t> checkpoint_every{};
  std::string resume{};
  int64_t print_freq = 0;

  bool explain = false;
  bool trace = false;
  int64_t trace_steps = 20;
  bool tensorboard = false;

  // Not flags: from `lockstep launch --max-restarts`.
  std::string job_name{};
  bool is_restart = false;
};

/// All that differs between the training programs.
struct App {
  bool reads_folders() const { return datasets.empty(); }

  std::string name;
  std::string purpose;
  std::vector<std::string> datasets;  ///< None for folders of pictures.
  std::vector<std::string> architectures;
  data::Normalization normalization;
  data::Transform augmentation{};  ///< For a data set of one size.
  Config defaults;
};

}  // namespace lockstep::train

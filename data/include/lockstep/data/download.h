#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

namespace lockstep::data {

enum class DatasetName { mnist, fashion_mnist, cifar10, cifar100 };

struct DownloadOptions {
  /// An address to use in place of the publisher's and of our own mirrors. If empty,
  /// LOCKSTEP_DATA_MIRROR is read.
  std::string mirror{};
  /// Receives lines of progress to show to the user, without a newline.
  std::function<void(const std::string&)> on_progress{};
  /// How long a server may send nothing, in one try and in several that follow each other.
  std::chrono::milliseconds stall_timeout = std::chrono::minutes(1);
  /// How long to wait for another process that is downloading the same data, without progress.
  std::chrono::milliseconds lock_timeout = std::chrono::hours(1);
};

/// Fetches a data set into `root` and verifies its checksums, unless it is there already.
/// All ranks may call this at once: one downloads, and the others wait for it. A broken transfer
/// is resumed, in a later call too. Meanwhile, no timeout of a process group runs.
void download(DatasetName name, const std::filesystem::path& root,
              const DownloadOptions& options = {});

/// The model.safetensors of a Hugging Face repository, such as "timm/resnet18.a1_in1k". It is taken
/// from Hugging Face's own cache if it is there, and else fetched once into Lockstep's. The address
/// is `options.mirror`, or HF_ENDPOINT, or huggingface.co; HF_HUB_OFFLINE=1 forbids fetching.
/// The last two get HF_TOKEN.
std::filesystem::path download_weights(const std::string& repository,
                                       const DownloadOptions& options = {});

}  // namespace lockstep::data

#include "logging/save_folders.h"

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <random>
#include <utility>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/stall.h"

#include "logging/history.h"
#include "loop/agreement.h"
#include "loop/device.h"

namespace lockstep::train {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view token_prefix = ".lockstep-writer-";

/// True if the folder is new.
bool create_folder(const fs::path& path) {
  const internal::FileWait wait("opening", path);
  std::error_code error;
  const bool is_new = fs::create_directories(path, error);
  if (error) internal::reject("cannot create the folder {}: {}", path.string(), error.message());
  if (access(path.c_str(), W_OK | X_OK) != 0) {
    internal::reject("cannot write to the folder {}: {}", path.string(),
                     internal::last_system_error());
  }
  return is_new;
}

fs::path create_default_folder(const std::string& task_name) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string name =
      fmt::format("{}/{}-{:%Y%m%d-%H%M%S}", default_parent_folder, task_name, local);
  fs::path path = name;
  for (int copy = 2; !create_folder(path); ++copy) path = fmt::format("{}-{}", name, copy);
  return path;
}

/// Rank 0 creates its folder. If it has to name that itself, ranks without one take the name.
void settle_save_dir(const std::string& task_name, Options& options, dist::ProcessGroup& group) {
  std::string default_folder;
  succeed_together(group, [&] {
    if (group.rank() != 0) return;
    if (options.save_dir.empty()) {
      default_folder = create_default_folder(task_name);
    } else {
      create_folder(options.save_dir);
    }
  });
  default_folder = from_rank_zero(group, default_folder);
  if (options.save_dir.empty()) options.save_dir = default_folder;
}

/// True for the first of all who see the folder. NFS too asks its server for an exclusive create,
/// while a look for the file could be answered from a cache.
bool create_token(const fs::path& token) {
  const internal::FileWait wait("writing", token);
  const internal::FileDescriptor file(
      ::open(token.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.is_open() || errno == EEXIST) return file.is_open();
  const std::string cause = internal::last_system_error();
  internal::reject("cannot write to the folder {}: {}", token.parent_path().string(), cause);
}

/// Those of jobs that were killed as they started.
void remove_tokens(const fs::path& folder) {
  const internal::FileWait wait("opening", folder);
  std::error_code ignored;
  for (const auto& file : fs::directory_iterator(folder, ignored)) {
    if (file.path().filename().string().starts_with(token_prefix)) fs::remove(file, ignored);
  }
}

bool leaves_folder(const fs::path& name) {
  return name.is_absolute() || name.lexically_normal().string().starts_with("../");
}

}  // namespace

bool SaveFolders::choose_writers(const fs::path& folder, std::vector<std::string>& warnings) {
  if (group_.size() == 1) return true;
  const bool is_first = group_.rank() == 0;
  std::string token;
  succeed_together(group_, [&] {
    if (!is_first) return;
    std::random_device random;
    token = fmt::format("{}{:08x}{:08x}", token_prefix, random(), random());
    create_token(folder / token);
  });
  token = from_rank_zero(group_, token);

  bool is_writer = is_first;
  std::string failure;
  try {
    if (!is_first && !folder.empty()) {
      create_folder(folder);
      is_writer = create_token(folder / token);
    }
  } catch (const InputError& error) {
    failure = error.what();  // The path may well be meant for rank 0's machine alone.
  }
  const std::vector<std::string> failures = dist::all_gather_strings(group_, failure);
  if (is_writer) {
    const internal::FileWait wait("writing", folder);
    unlink((folder / token).c_str());
  }
  for (auto one = failures.begin(); one != failures.end(); ++one) {
    if (one->empty() || std::find(failures.begin(), one, *one) != one) continue;
    warnings.push_back(fmt::format("there will be no copy of the run on {}: {}",
                                   ranks_with(*one, failures), *one));
  }
  has_copies_ = largest_on_any_rank(group_, int64_t{is_writer && !is_first}) > 0;
  return is_writer;
}

std::vector<std::string> SaveFolders::open(const std::string& task_name, Options& options,
                                           const std::optional<Resume>& resume) {
  settle_save_dir(task_name, options, group_);
  const fs::path folder = options.save_dir;

  std::vector<std::string> warnings;
  const bool is_writer = choose_writers(folder, warnings);
  const Resume* continued = resume && !options.evaluate ? &*resume : nullptr;
  const bool is_source = continued != nullptr && continued->rank == group_.rank();
  bool is_up_to_date = false;
  History history;
  // Every folder is locked and checked before any is changed.
  succeed_together(group_, [&] {
    if (is_writer) {
      own_.lock(folder);
      is_up_to_date = continued != nullptr && holds(folder, *continued, is_source);
      if (!is_up_to_date) own_.require_room(options, continued);
    }
    if (is_source) history = history_of(*continued, folder);
  });

  succeed_together(group_, [&] {
    if (!is_writer) return;
    if (!is_up_to_date) own_.make_room(options, continued);
    own_.remove_unfinished_files();
    remove_tokens(folder);
    if (!options.evaluate && continued == nullptr) own_.write(metrics_name, "");
  });
  if (continued != nullptr) {
    spread_history(std::move(history), *continued, own_, group_);
    // Last, so that a folder which has the checkpoint has its logs too.
    succeed_together(group_, [&] {
      if (is_writer && !is_up_to_date) own_.write(checkpoint_name, continued->bytes);
    });
  }
  if (has_copies_ && group_.rank() == 0) own_.record_changes();
  return warnings;
}

void SaveFolders::mirror() {
  if (!has_copies_) return;
  const std::string changes = from_rank_zero(group_, own_.take_changes());
  succeed_together(group_, [&] {
    if (writes_copy()) own_.apply_changes(changes);
  });
}

void SaveFolders::copy_tensors(const std::string& name, Safetensors file, std::string bytes,
                               const StateDict& common, Encode encode) {
  if (!has_copies_) return;
  const auto sha256 = [](const std::string& all) { return internal::Digest().add(all).finish(); };
  std::string message;
  succeed_together(group_, [&] {
    if (group_.rank() != 0 || leaves_folder(name)) return;
    for (const auto& [key, tensor] : common) file.tensors.erase(key);
    message = pack_strings({name, sha256(bytes), encode_safetensors(file)});
  });
  const std::vector<std::string> parts = unpack_strings(from_rank_zero(group_, std::move(message)));
  if (parts.empty()) return;

  bool differs = false;
  succeed_together(group_, [&] {
    if (!writes_copy()) return;
    release_cached_memory();
    file = decode_safetensors(parts.at(2));
    file.tensors.insert(common.begin(), common.end());
    bytes = encode(file);
    differs = sha256(bytes) != parts.at(1);
  });
  // A task's callback may have changed the parameters on rank 0 alone.
  if (largest_on_any_rank(group_, int64_t{differs}) > 0)
    bytes = from_rank_zero(group_, std::move(bytes));
  succeed_together(group_, [&] {
    if (!writes_copy()) return;
    const fs::path path = parts.at(0);
    if (path.has_parent_path()) create_folder(own_.locate() / path.parent_path());
    own_.write(parts.at(0), bytes);
  });
}

}  // namespace lockstep::train

#include <algorithm>
#include <cctype>
#include <fstream>
#include <sstream>

#include "lockstep/data/download.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/downloading.h"
#include "lockstep/internal/environment.h"
#include "lockstep/internal/safetensors_header.h"

#include "download/fetch.h"
#include "download/file_lock.h"
#include "download/partial_file.h"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using internal::environment_variable;
using internal::reject;

constexpr const char* file_name = "model.safetensors";

/// Empty if the variable is not set.
fs::path folder_in(const char* name) {
  const std::string value = environment_variable(name);
  return value.starts_with("~/") ? environment_variable("HOME") + value.substr(1) : value;
}

fs::path user_cache() {
  const fs::path chosen = folder_in("XDG_CACHE_HOME");
  return chosen.empty() ? folder_in("HOME") / ".cache" : chosen;
}

fs::path hub_cache() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (fs::path chosen = folder_in(name); !chosen.empty()) return chosen;
  }
  const fs::path home = folder_in("HF_HOME");
  return (home.empty() ? user_cache() / "huggingface" : home) / "hub";
}

/// Empty if the cache lacks the file of the main branch.
fs::path find_in_hub_cache(std::string repository) {
  const fs::path folder =
      hub_cache() / ("models--" + repository.replace(repository.find('/'), 1, "--"));
  std::string commit;
  std::ifstream(folder / "refs/main") >> commit;
  const fs::path file = folder / "snapshots" / commit / file_name;
  std::error_code absent;
  return fs::is_regular_file(file, absent) ? file : fs::path();
}

bool is_offline() {
  std::string value = environment_variable("HF_HUB_OFFLINE");
  for (char& letter : value)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

std::string url_of(const std::string& repository, const DownloadOptions& options) {
  std::string endpoint =
      options.mirror.empty() ? environment_variable("HF_ENDPOINT") : options.mirror;
  if (endpoint.empty()) endpoint = "https://huggingface.co";
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return fmt::format("{}/{}/resolve/main/{}", endpoint, repository, file_name);
}

/// One that is pasted or read from a file often has white space around it.
std::string hub_token() {
  std::string token;
  std::istringstream(environment_variable("HF_TOKEN")) >> token;
  return token;
}

std::string fault_in_weights(const fs::path& path) {
  try {
    internal::safetensors_metadata(path, "");
    return {};
  } catch (const InputError& error) {
    return error.what();
  }
}

void check_name(const std::string& repository) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  if (!std::ranges::all_of(repository, is_allowed) || std::ranges::count(repository, '/') != 1 ||
      repository.starts_with('/') || repository.ends_with('/') ||
      repository.find("..") != std::string::npos) {
    reject("expected a repository such as timm/resnet18.a1_in1k, but got \"{}\"", repository);
  }
}

}  // namespace

fs::path download_weights(const std::string& repository, const DownloadOptions& options) {
  check_name(repository);
  if (fs::path cached = find_in_hub_cache(repository); !cached.empty()) return cached;
  fs::path path = user_cache() / "lockstep/models" / repository / file_name;
  std::error_code error;
  if (fs::exists(path, error)) return path;
  if (is_offline())
    reject("{} is not in {}, and HF_HUB_OFFLINE forbids fetching it", repository,
           hub_cache().string());

  const internal::Downloading downloading;
  download_under_lock(path.parent_path(), repository, options, [&] {
    if (fs::exists(path, error)) return;
    // The file may have changed since an earlier run got a part, and no checksum would tell.
    PartialFile(path).discard();
    const std::string token = options.mirror.empty() ? hub_token() : "";  // A mirror is a stranger.
    fetch({{.urls = {url_of(repository, options)}, .token = token, .is_hub = true}}, path,
          fault_in_weights, options);
  });
  return path;
}

}  // namespace lockstep::data

#include "lockstep/data/download.h"

#include <algorithm>
#include <fstream>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/downloading.h"
#include "lockstep/internal/environment.h"
#include "lockstep/internal/stall.h"

#include "download/download_entry.h"
#include "download/fetch.h"
#include "download/file_lock.h"
#include "sets/read.h"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

bool is_usable(DatasetName name, const fs::path& root) {
  const bool is_cifar = name == DatasetName::cifar10 || name == DatasetName::cifar100;
  const auto read = is_cifar ? read_cifar : read_mnist;
  try {
    read(name, root, Split::test);
    read(name, root, Split::train);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::string md5_of(const fs::path& path) {
  const internal::FileWait wait("reading", path);
  std::ifstream file(path, std::ios::binary);
  internal::Digest sum(internal::Digest::Kind::md5);
  std::vector<char> block(size_t{1} << 20);
  while (file) {
    file.read(block.data(), std::ssize(block));
    sum.add({block.data(), static_cast<size_t>(file.gcount())});
  }
  return sum.finish();
}

std::vector<Server> servers_of(const CatalogEntry& entry, const std::string& file,
                               const DownloadOptions& options) {
  std::string mirror = options.mirror;
  if (mirror.empty()) mirror = internal::environment_variable("LOCKSTEP_DATA_MIRROR");
  while (mirror.size() > 1 && mirror.ends_with('/')) mirror.pop_back();
  // A mirror of one data set can hold the files directly. One of several needs a folder for each.
  if (!mirror.empty())
    return {{.urls = {mirror + "/" + file, fmt::format("{}/{}/{}", mirror, entry.folder, file)}}};

  std::vector<Server> servers = {{.urls = {entry.address + "/" + file}}};
  for (const std::string& address : entry.mirrors)
    servers.push_back({.urls = {fmt::format("{}/{}", address, file)}});
  return servers;
}

void fetch_file(const CatalogEntry& entry, const PublishedFile& file, const fs::path& folder,
                const DownloadOptions& options) {
  const auto check = [&](const fs::path& path) {
    const std::string md5 = md5_of(path);
    return md5 == file.md5 ? ""
                           : fmt::format("its MD5 checksum is {}, but should be {}", md5, file.md5);
  };
  fetch(servers_of(entry, file.name, options), folder / file.name, check, options);
}

}  // namespace

void download_entry(DatasetName name, const CatalogEntry& entry, const fs::path& root,
                    const DownloadOptions& options) {
  const internal::Downloading downloading;
  const fs::path folder = root / entry.folder;
  const auto is_fetched = [&](const PublishedFile& file) {
    return md5_of(folder / file.name) == file.md5;
  };
  // Checksums are quicker than parsing. Neither needs the lock, so the root may be read-only.
  if (std::ranges::all_of(entry.files, is_fetched) || is_usable(name, root)) return;

  download_under_lock(folder, entry.title, options, [&] {
    for (const PublishedFile& file : entry.files) {
      if (!is_fetched(file)) fetch_file(entry, file, folder, options);
    }
  });
}

void download(DatasetName name, const fs::path& root, const DownloadOptions& options) {
  download_entry(name, catalog(name), root, options);
}

}  // namespace lockstep::data

#include "vision/duplicates.h"

#include <algorithm>
#include <fstream>
#include <map>

#include <fmt/format.h>

#include "lockstep/internal/digest.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/stall.h"

namespace lockstep::vision {
namespace {

using SamplesBySize = std::map<uint64_t, std::vector<int64_t>>;

/// Without the files that are empty or cannot be read, which are bad pictures.
SamplesBySize samples_by_size(const data::ImageFolder& pictures) {
  SamplesBySize samples;
  for (int64_t i = 0; i < pictures.size(); ++i) {
    const std::string path = pictures.sample_path(i);
    const internal::FileWait wait("looking for", path);
    std::error_code error;
    const uint64_t size = std::filesystem::file_size(path, error);
    if (!error && size > 0) samples[size].push_back(i);
  }
  return samples;
}

/// Empty if the file cannot be read.
std::string hash_of_file(const std::string& path) {
  const internal::FileWait wait("reading", path);
  std::ifstream file(path, std::ios::binary);
  internal::Digest digest;
  std::string piece(size_t{64} << 10, '\0');
  while (file.read(piece.data(), std::ssize(piece)).gcount() > 0)
    digest.add({piece.data(), static_cast<size_t>(file.gcount())});
  return file.eof() ? digest.finish() : "";
}

}  // namespace

std::optional<std::vector<Duplicate>> find_duplicates(const data::ImageFolder& train,
                                                      const data::ImageFolder& validation,
                                                      uint64_t most_bytes) {
  const SamplesBySize trained = samples_by_size(train);
  SamplesBySize validated = samples_by_size(validation);
  std::erase_if(validated, [&](const auto& entry) { return !trained.contains(entry.first); });
  uint64_t bytes = 0;
  for (const auto& [size, samples] : validated)
    bytes += size * (samples.size() + trained.at(size).size());
  if (bytes > most_bytes) return std::nullopt;

  std::vector<Duplicate> duplicates;
  for (const auto& [size, samples] : validated) {
    std::map<std::string, int64_t> by_hash;
    for (const int64_t i : trained.at(size)) by_hash.emplace(hash_of_file(train.sample_path(i)), i);
    by_hash.erase("");
    for (const int64_t i : samples) {
      const std::string path = validation.sample_path(i);
      if (const auto twin = by_hash.find(hash_of_file(path)); twin != by_hash.end())
        duplicates.push_back({path, train.sample_path(twin->second)});
    }
  }
  std::ranges::sort(duplicates, {}, &Duplicate::in_validation);
  return duplicates;
}

std::string warning_on(const std::vector<Duplicate>& duplicates) {
  return internal::escape_controls(fmt::format(
      "pictures in both splits, which flatter the scores: {}; {} is the same as {}",
      duplicates.size(), duplicates.front().in_validation, duplicates.front().in_training));
}

}  // namespace lockstep::vision

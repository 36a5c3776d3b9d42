#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/data/download.h"

namespace lockstep::data {

/// Looks for a data set in a root folder and up to three folders below it.
class Search {
 public:
  /// The file that `folder` has under some spelling of `name`.
  using FindFile = std::function<std::optional<std::filesystem::path>(
      const std::filesystem::path& folder, const std::string& name)>;

  Search(DatasetName dataset, const std::filesystem::path& root);

  /// The root, then the folders that are named for the data set, then those named for none.
  const std::vector<std::filesystem::path>& folders() const { return folders_; }

  /// A path for each of `names`, from the first folder that has them all. Empty if none has.
  std::vector<std::filesystem::path> find_together(const std::vector<std::string>& names,
                                                   const FindFile& find_file);

  /// Says where `wanted` was looked for, what is there instead, and how to get the data.
  [[noreturn]] void reject_as_missing(std::string_view wanted) const;

 private:
  DatasetName dataset_;
  std::filesystem::path root_;
  std::vector<std::filesystem::path> folders_;
  std::vector<std::filesystem::path> passed_over_;
  std::string near_miss_;
};

/// False also if the path cannot be examined.
bool is_file(const std::filesystem::path& path);

/// The entries of a folder that `keep` accepts, sorted so that all ranks choose alike.
/// Empty if it cannot be read.
std::vector<std::filesystem::path> entries_of(
    const std::filesystem::path& folder,
    const std::function<bool(const std::filesystem::directory_entry&)>& keep);

}  // namespace lockstep::data

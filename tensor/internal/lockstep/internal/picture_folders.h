#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

/// What the programs ask about folders of pictures, by the rules of data::ImageFolder.
namespace lockstep::data {

/// How many files have each extension that is not a picture's.
using ExtensionCounts = std::map<std::string, int64_t>;

/// "2 .HEIC, 1 .jfif", the commonest first and at most ten. Empty for none.
std::string list_extensions(const ExtensionCounts& counts);

/// Says that these files were left out, and what to do about it.
std::string warning_on_extensions(const ExtensionCounts& counts);

/// "'a', 'b', 'c', 'd', 'e' and 3 more"
std::string list_quoted(const std::vector<std::string>& names);

struct FolderContents {
  std::vector<std::string> folders{};             ///< Sorted.
  std::vector<std::filesystem::path> pictures{};  ///< Sorted. They start with the folder's path.
  ExtensionCounts other_files{};
};

/// What lies in the folder itself. Throws an InputError if it cannot be read.
FolderContents list_folder(const std::filesystem::path& folder);

/// The same, but with the files at any depth.
FolderContents picture_files(const std::filesystem::path& folder);

/// Whether its EXIF tag turns or mirrors it. Reads all of the picture, and throws BadPicture.
bool has_exif_rotation(const std::filesystem::path& picture);

}  // namespace lockstep::data

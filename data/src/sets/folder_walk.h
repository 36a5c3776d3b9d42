#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::data {

constexpr std::string_view picture_extensions = ".jpg .jpeg .png .ppm .bmp .pgm .tif .tiff .webp";

/// Walks the folder of one split. It passes over what other programs leave among pictures, and
/// follows any link but one that leads back to a folder above itself.
class FolderWalk {
 public:
  explicit FolderWalk(std::filesystem::path root);

  /// Sorted.
  std::vector<std::string> classes() const;

  /// The sorted names of the root's folders. Its files go to the two functions, in no order.
  std::vector<std::string> list_root(
      const std::function<void(std::string_view)>& on_picture,
      const std::function<void(std::string_view)>& on_other_file) const;

  /// Calls `on_folder` with the path from the root of each folder of the class, in sorted order,
  /// and then `on_picture` with the names of the picture files in it, and `on_other_file` with the
  /// rest, in no order.
  void visit_class(const std::string& name, const std::function<void(std::string_view)>& on_folder,
                   const std::function<void(std::string_view)>& on_picture,
                   const std::function<void(std::string_view)>& on_other_file) const;

 private:
  /// A device and an inode.
  using Identity = std::pair<uint64_t, uint64_t>;
  static Identity identity_of(const std::filesystem::path& folder);

  std::filesystem::path root_;
  std::vector<Identity> root_and_above_;
};

}  // namespace lockstep::data

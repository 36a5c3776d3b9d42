#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/data/download.h"

namespace lockstep::data {

struct PublishedFile {
  std::string name{};
  std::string md5{};
};

/// What there is to know about a data set, apart from how its files are read.
struct CatalogEntry {
  std::string title{};
  std::vector<std::string> class_names{};
  /// Where the publisher keeps the files.
  std::string address{};
  /// Where others keep the same bytes.
  std::vector<std::string> mirrors{};
  std::vector<PublishedFile> files{};
  /// Where download() puts them, below the root.
  std::string folder{};
  /// The Debian package that holds them, if there is one.
  std::string package{};
};

const CatalogEntry& catalog(DatasetName name);

/// The set with files like MNIST's that a name suggests, such as "EMNIST". Empty if there is none.
std::string_view relative_of_mnist(std::string_view name);

/// Which data set the name of a folder or an archive suggests, seen from the one that is wanted.
enum class NamedFor { wanted, nothing, another };

NamedFor named_for(DatasetName wanted, std::string_view name);

}  // namespace lockstep::data

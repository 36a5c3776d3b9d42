#include "lockstep/data/mnist.h"

#include <optional>
#include <string>

#include "formats/idx.h"
#include "sets/catalog.h"
#include "sets/read.h"
#include "sets/search.h"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// The unpacked ones come first, as they are quicker to read.
std::vector<std::string> spellings(const std::string& name) {
  std::string dotted = name;
  dotted[name.find("-idx")] = '.';
  return {name, dotted, name + ".gz", dotted + ".gz"};
}

std::optional<fs::path> find_spelling(const fs::path& folder, const std::string& name) {
  for (const std::string& spelling : spellings(name)) {
    if (is_file(folder / spelling)) return folder / spelling;
  }
  return std::nullopt;
}

std::optional<fs::path> find_idx_file(const fs::path& folder, const std::string& name) {
  if (auto file = find_spelling(folder, name)) return file;
  // Some programs unpack each file into a folder of the same name.
  for (const std::string& spelling : spellings(name)) {
    std::error_code ignored;
    if (!fs::is_directory(folder / spelling, ignored)) continue;
    if (auto file = find_spelling(folder / spelling, name)) return file;
  }
  return std::nullopt;
}

TensorDataset load_mnist(DatasetName name, const fs::path& root, Split split) {
  return assemble(read_mnist(name, root, split), {1, mnist_side, mnist_side},
                  catalog(name).class_names);
}

}  // namespace

std::vector<Records> read_mnist(DatasetName name, const fs::path& root, Split split) {
  const std::string prefix = split == Split::train ? "train" : "t10k";
  const std::string images = prefix + "-images-idx3-ubyte";
  const std::string labels = prefix + "-labels-idx1-ubyte";

  Search search(name, root);
  const std::vector<fs::path> paths = search.find_together({images, labels}, find_idx_file);
  if (paths.empty()) search.reject_as_missing(images + "[.gz] and " + labels + "[.gz]");

  std::vector<Records> files;
  files.push_back(parse_idx(Input(open_file(paths[0])), Input(open_file(paths[1])),
                            std::ssize(catalog(name).class_names)));
  return files;
}

Mnist::Mnist(const fs::path& root, Split split)
    : TensorDataset(load_mnist(DatasetName::mnist, root, split)) {}

FashionMnist::FashionMnist(const fs::path& root, Split split)
    : TensorDataset(load_mnist(DatasetName::fashion_mnist, root, split)) {}

}  // namespace lockstep::data

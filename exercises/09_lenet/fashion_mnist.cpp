#include "fashion_mnist.h"

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "lockstep/data/download.h"
#include "lockstep/data/mnist.h"
#include "lockstep/tensor/ops.h"

using namespace lockstep;

data::TensorDataset course::fashion_mnist(data::Split split, int64_t count) {
  std::filesystem::path root = "/usr/share/datasets/fashion-mnist";
  if (!std::filesystem::is_directory(root)) {
    const char* home = std::getenv("HOME");
    root = std::filesystem::path(home != nullptr ? home : ".") / ".cache/lockstep/datasets";
    data::download(data::DatasetName::fashion_mnist, root,
                   {.on_progress = [](const std::string& line) { std::cerr << line << '\n'; }});
  }
  const data::FashionMnist all(root, split);
  return {(all.images().slice(0, 0, count) / 255 - 0.286) / 0.353, all.labels().slice(0, 0, count)};
}

#include "apps/workspace.h"

#include <cmath>
#include <sstream>

#include <gtest/gtest.h>

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"
#include "lockstep/tensor/safetensors.h"

namespace lockstep::testing {
namespace {

std::string big_endian(std::initializer_list<int> numbers) {
  std::string bytes;
  for (const int number : numbers) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(number >> shift);
  }
  return bytes;
}

/// Noise, with a bright band whose height in the picture is the label.
std::string plane(int side, int label, Rng& rng) {
  std::string pixels;
  for (int i = 0; i < side * side; ++i) {
    pixels += static_cast<char>(rng.below(60) + ((i / side - 2) / 2 == label + 1 ? 190 : 0));
  }
  return pixels;
}

void write_mnist(const std::filesystem::path& folder, const std::string& split, int count) {
  Rng rng(count);
  std::string images = big_endian({0x803, count, 28, 28});
  std::string labels = big_endian({0x801, count});
  for (int i = 0; i < count; ++i) {
    images += plane(28, i % 10, rng);
    labels += static_cast<char>(i % 10);
  }
  write_file(folder / (split + "-images-idx3-ubyte"), images);
  write_file(folder / (split + "-labels-idx1-ubyte"), labels);
}

void write_cifar(const std::filesystem::path& file, int count, Rng& rng) {
  std::string records;
  for (int i = 0; i < count; ++i) {
    records += static_cast<char>(i % 10);
    for (int channel = 0; channel < 3; ++channel) records += plane(32, i % 10, rng);
  }
  write_file(file, records);
}

std::string program(const std::string& name) {
  return std::filesystem::path(APPS_FOLDER) / name;
}

}  // namespace

nlohmann::json Results::summary() const {
  return nlohmann::json::parse(read_file(folder / "summary.json"));
}

nlohmann::json Results::details() const {
  return nlohmann::json::parse(read_file(folder / "details.json"));
}

std::vector<nlohmann::json> Results::lines_of(const std::string& file) const {
  std::istringstream text(read_file(folder / file));
  std::vector<nlohmann::json> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(nlohmann::json::parse(line));
  return lines;
}

nlohmann::json Results::outcome() const {
  std::vector<nlohmann::json> metrics = lines_of("metrics.jsonl");
  for (nlohmann::json& line : metrics) {
    line.erase("images_per_second");
    line.erase("seconds");
    line.erase("simulated_link");
  }
  const nlohmann::json all = summary();
  const std::hash<std::string> hash;
  return {hash(model()),     hash(read_file(folder / "best.safetensors")),
          all["steps"],      all["train"]["loss"],
          all["validation"], metrics};
}

Workspace::Workspace(int train_samples, int test_samples) {
  write_mnist(folder_ / "data", "train", train_samples);
  write_mnist(folder_ / "data", "t10k", test_samples);
  Rng rng;
  const std::filesystem::path cifar = folder_ / "data/cifar-10-batches-bin";
  for (const char number : {'1', '2', '3', '4', '5'}) {
    write_cifar(cifar / (std::string("data_batch_") + number + ".bin"), 4, rng);
  }
  write_cifar(cifar / "test_batch.bin", 10, rng);
}

Arguments Workspace::command(const std::string& flags, const std::string& app) const {
  Arguments arguments = {program(app), folder_ / "data", "--save-dir", folder_ / "run"};
  std::istringstream words(flags);
  for (std::string word; words >> word;) arguments.push_back(word);
  return arguments;
}

Results Workspace::train(int ranks, const std::string& flags, const std::string& app) {
  const std::filesystem::path folder = folder_ / ("run" + std::to_string(++runs_));
  Arguments arguments = command(flags, app);
  arguments.insert(arguments.end(), {"--save-dir", folder});
  if (ranks > 1) {
    arguments.insert(arguments.begin(),
                     {program("lockstep"), "launch", "-n", std::to_string(ranks), "--"});
  }
  const Finished finished = run(arguments, environment);
  EXPECT_EQ(finished.status, 0) << flags << "\n" << finished.err;
  return {folder, finished.out};
}

std::string Workspace::refusal(const std::string& flags, const Environment& variables) const {
  const Finished finished = run(command(flags), variables);
  EXPECT_EQ(finished.status, 2) << flags << "\n" << finished.err;
  return finished.last_error_line();
}

std::string without_warnings_of_one_answer(const std::string& errors) {
  std::istringstream lines(errors);
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    if (line.find("validation pictures, though those are of") == std::string::npos)
      kept += line + "\n";
  }
  return kept;
}

double distance(const Results& a, const Results& b) {
  const StateDict others = load_safetensors(b.folder / "model.safetensors").tensors;
  double squares = 0;
  for (const auto& [name, tensor] : load_safetensors(a.folder / "model.safetensors").tensors) {
    squares += sum(pow(tensor - others.at(name), 2)).item();
  }
  return std::sqrt(squares);
}

}  // namespace lockstep::testing

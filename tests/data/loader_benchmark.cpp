// Lockstep's side of `scripts/compare/run loader`.
//
//   loader_benchmark FOLDER         prints the CPU seconds of an epoch of training batches
//   loader_benchmark FOLDER FILE    writes the validation batches to FILE, as raw float32

#include <ctime>
#include <fstream>
#include <iostream>

#include "lockstep/data/image_folder.h"
#include "lockstep/data/loader.h"

namespace data = lockstep::data;

namespace {

data::LoaderOptions options_with(data::Transform transform) {
  return {.batch_size = 64,
          .transform = std::move(transform),
          .normalize = {.mean = {0.485, 0.456, 0.406}, .std = {0.229, 0.224, 0.225}}};
}

double time_training(const data::Dataset& pictures) {
  const data::DistributedSampler sampler(pictures.size());
  data::Loader loader(pictures, sampler,
                      options_with(data::compose(
                          {data::random_resized_crop(224), data::random_horizontal_flip()})));
  const std::clock_t start = std::clock();
  for (auto epoch = loader.epoch(0); epoch.next();) {
  }
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void write_validation(const data::Dataset& pictures, const char* path) {
  const data::ValidationSampler sampler(pictures.size());
  data::Loader loader(pictures, sampler,
                      options_with(data::compose({data::resize(256), data::center_crop(224)})));
  std::ofstream file(path, std::ios::binary);
  for (const auto& [images, labels] : loader.epoch(0)) {
    file.write(reinterpret_cast<const char*>(images.to_vector().data()),
               static_cast<std::streamsize>(images.nbytes()));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw lockstep::InputError("usage: loader_benchmark FOLDER [FILE]");
  const data::ImageFolder pictures(argv[1]);
  if (argc == 2) {
    std::cout << time_training(pictures) << '\n';
  } else {
    write_validation(pictures, argv[2]);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

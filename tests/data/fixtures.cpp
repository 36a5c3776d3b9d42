#include "data/fixtures.h"

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include "lockstep/tensor/random.h"

#include "support/temp_folder.h"

namespace lockstep::testing {

Pictures Pictures::slice(int64_t first, int64_t count) const {
  return {.shape = shape,
          .pixels = pixels.substr(first * shape.numel(), count * shape.numel()),
          .labels = {labels.begin() + first, labels.begin() + first + count}};
}

data::TensorDataset Pictures::to_dataset() const {
  const std::vector<uint8_t> values(pixels.begin(), pixels.end());
  return {Tensor::from(values, {count(), shape[0], shape[1], shape[2]}), Tensor::from(labels)};
}

Pictures random_pictures(int64_t count, const Shape& shape, int64_t classes, uint64_t seed) {
  Rng rng(seed);
  Pictures pictures{.shape = shape, .pixels = std::string(count * shape.numel(), 0)};
  for (char& pixel : pictures.pixels) pixel = static_cast<char>(rng.next());
  for (int64_t i = 0; i < count; ++i) pictures.labels.push_back(rng.below(classes));
  return pictures;
}

Pictures random_mnist(int64_t count, uint64_t seed) {
  return random_pictures(count, {1, 28, 28}, 10, seed);
}

Pictures random_cifar(int64_t count, int64_t classes, uint64_t seed) {
  return random_pictures(count, {3, 32, 32}, classes, seed);
}

bool holds(const data::Dataset& dataset, const Pictures& pictures) {
  Pictures found;
  for (int64_t i = 0; i < dataset.size(); ++i) {
    const auto [image, label] = dataset.get(i);
    if (image.shape() != pictures.shape || image.dtype() != DType::uint8) return false;
    const std::vector<uint8_t> pixels = image.to_vector<uint8_t>();
    found.pixels.append(pixels.begin(), pixels.end());
    found.labels.push_back(label);
  }
  return found.pixels == pictures.pixels && found.labels == pictures.labels;
}

std::string idx_header(const std::vector<int64_t>& sizes) {
  std::string header{0, 0, 8, static_cast<char>(sizes.size())};
  for (const int64_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(size >> shift);
  }
  return header;
}

std::string idx_images(const Pictures& pictures) {
  return idx_header({pictures.count(), pictures.shape[1], pictures.shape[2]}) + pictures.pixels;
}

std::string idx_labels(const Pictures& pictures) {
  return idx_header({pictures.count()}) +
         std::string(pictures.labels.begin(), pictures.labels.end());
}

std::string cifar_binary(const Pictures& pictures, int label_bytes) {
  std::string bytes;
  for (int64_t i = 0; i < pictures.count(); ++i) {
    if (label_bytes == 2) bytes += static_cast<char>(pictures.labels[i] / 5);
    bytes += static_cast<char>(pictures.labels[i]);
    bytes += pictures.slice(i, 1).pixels;
  }
  return bytes;
}

std::string gzip(std::string bytes) {
  constexpr int gzip_wrapper = 16;
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + gzip_wrapper, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), 0);
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string tar(const NamedFiles& files) {
  const TempFolder folder;
  archive* writer = archive_write_new();
  archive_write_set_format_ustar(writer);
  archive_write_open_filename(writer, (folder / "files.tar").c_str());
  for (const auto& [name, bytes] : files) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_filetype(entry, name.ends_with('/') ? AE_IFDIR : AE_IFREG);
    archive_entry_set_size(entry, std::ssize(bytes));
    archive_write_header(writer, entry);
    archive_write_data(writer, bytes.data(), bytes.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return read_file(folder / "files.tar");
}

NamedFiles mnist_files(const Pictures& pictures, const std::string& prefix) {
  return {{prefix + "-images-idx3-ubyte.gz", gzip(idx_images(pictures))},
          {prefix + "-labels-idx1-ubyte.gz", gzip(idx_labels(pictures))}};
}

void write_files(const std::filesystem::path& folder, const NamedFiles& files) {
  for (const auto& [name, bytes] : files) write_file(folder / name, bytes);
}

}  // namespace lockstep::testing

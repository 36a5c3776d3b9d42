#include "lockstep/internal/torch_file.h"

#include <algorithm>
#include <istream>
#include <map>
#include <utility>
#include <vector>

#include "lockstep/internal/check.h"

#include "formats/bytes.h"
#include "formats/input.h"
#include "formats/torch_checkpoint.h"
#include "formats/torch_tensor.h"
#include "formats/zip.h"

// Since PyTorch 1.6 a file is a zip archive of one folder, with the pickle data.pkl and each
// storage as data/KEY. Before that it was five pickles, and then the storages back to back.

namespace lockstep::data {
namespace {

using internal::reject;
using internal::TorchWeights;

constexpr uint64_t max_pickle_bytes = uint64_t{256} << 20;
constexpr size_t max_tensor_name = 1024;

/// Compression, strides of 0 and shared storage all let a small file describe vast tensors.
class Allowance {
 public:
  Allowance(std::string name, uint64_t file_bytes)
      : name_(std::move(name)), limit_((uint64_t{64} << 20) + 32 * file_bytes) {}

  void take(uint64_t bytes) {
    if (bytes > limit_ - taken_) {
      reject("{}: would unpack to over {} bytes, the limit for a file of its size", name_, limit_);
    }
    taken_ += bytes;
  }

 private:
  std::string name_;
  uint64_t limit_;
  uint64_t taken_ = 0;
};

/// The chosen tensors, which wait for their storages. The pickle must outlive it.
class PendingTensors {
 public:
  PendingTensors(const Pickle& pickle, const std::string& name, const std::string& key,
                 Allowance allowance)
      : name_(name) {
    const ChosenStateDict chosen = choose_state_dict(pickle.root(), key, name);
    weights_ = {.key = chosen.key, .other_keys = chosen.other_keys};
    const std::vector<PickleValue*>& items = chosen.dict->items;
    for (size_t i = 0; i < items.size(); i += 2) {
      const std::string_view tensor_name = items[i]->bytes;
      if (tensor_name.empty() || !is_torch_tensor(*items[i + 1])) continue;
      if (tensor_name.size() > max_tensor_name)
        reject("{} has too long a name", describe(tensor_name));
      const TorchTensor tensor = as_torch_tensor(*items[i + 1], describe(tensor_name));
      allowance.take(tensor.bytes);
      allowance.take(tensor_name.size() + 2 * sizeof(TorchTensor));
      by_storage_[tensor.storage.key].emplace_back(tensor_name, tensor);
    }
  }

  bool needs(std::string_view storage) const { return by_storage_.contains(storage); }

  void supply(std::string_view storage, std::string_view bytes, bool is_big_endian) {
    const auto views = std::move(by_storage_.extract(storage).mapped());
    const TorchType& type = *views.front().second.type;
    const Tensor elements = decode_torch_storage(bytes, type, is_big_endian);
    for (const auto& [name, view] : views) {
      if (view.type != &type) reject("{} shares its storage with another type", describe(name));
      if (view.reach > elements.numel()) {
        reject("{} needs {} elements, but its storage has {}", describe(name), view.reach,
               elements.numel());
      }
      Tensor tensor = Tensor::empty(view.shape, {.dtype = type.becomes});
      if (view.reach > 0)
        tensor.copy_from(elements.as_strided(view.shape, view.strides, view.offset));
      weights_.tensors[std::string(name)] = tensor;
    }
  }

  TorchWeights finish() {
    if (!by_storage_.empty())
      reject("{} has no data in the file", describe(by_storage_.begin()->second.front().first));
    return std::move(weights_);
  }

 private:
  std::string describe(std::string_view tensor) const {
    return fmt::format("{}: the tensor \"{}\"", name_, printable(tensor));
  }

  const std::string& name_;
  TorchWeights weights_;
  std::map<std::string_view, std::vector<std::pair<std::string_view, TorchTensor>>> by_storage_;
};

std::vector<char> unpack_member(Zip& zip, const Zip::Member& member, Allowance& allowance) {
  allowance.take(member.size);
  std::vector<char> bytes(member.size);
  zip.read(bytes);
  return bytes;
}

std::string_view view_of(const std::vector<char>& bytes) {
  return {bytes.data(), bytes.size()};
}

struct ZipRecords {
  std::string folder;  ///< With its slash.
  std::vector<char> pickle;
  bool is_big_endian = false;
};

ZipRecords read_zip_records(Zip& zip, const std::string& name, Allowance& allowance) {
  ZipRecords records;
  std::string first_path;
  while (const std::optional<Zip::Member> member = zip.next()) {
    const std::string& path = member->path;
    const std::string file = path.substr(path.rfind('/') + 1);
    if (first_path.empty()) first_path = path;
    if (file == "constants.pkl") {
      reject(
          "{}: is a TorchScript archive; save its weights instead, with "
          "torch.save(model.state_dict(), FILE)",
          name);
    }
    if (file == "byteorder")
      records.is_big_endian = view_of(unpack_member(zip, *member, allowance)) == "big";
    if (file != "data.pkl") continue;
    if (!records.pickle.empty()) reject("{}: is a zip archive of several PyTorch files", name);
    if (member->size > max_pickle_bytes)
      reject("{}: its pickle has {} bytes, over the limit of {}", name, member->size,
             max_pickle_bytes);
    records.folder = path.substr(0, path.size() - file.size());
    records.pickle = unpack_member(zip, *member, allowance);
  }
  if (records.pickle.empty()) {
    reject(
        "{}: is a zip archive that torch.save did not write, starting with \"{}\"; if the weights "
        "are inside, unpack them first",
        name, printable(first_path));
  }
  return records;
}

TorchWeights read_zip_format(std::istream& file, uint64_t size, const std::string& name,
                             const std::string& key) {
  Allowance allowance(name, size);
  Zip zip(file, name);
  ZipRecords records = read_zip_records(zip, name, allowance);
  const Pickle pickle(name, records.pickle, Pickle::Holds::any_objects);
  PendingTensors tensors(pickle, name, key, Allowance(name, size));
  const std::string storages = records.folder + "data/";
  zip.rewind();
  while (const std::optional<Zip::Member> member = zip.next()) {
    if (!member->path.starts_with(storages)) continue;
    const std::string storage = member->path.substr(storages.size());
    if (tensors.needs(storage))
      tensors.supply(storage, view_of(unpack_member(zip, *member, allowance)),
                     records.is_big_endian);
  }
  return tensors.finish();
}

/// `count` bytes from `position` on, or all that there are.
std::vector<char> read_range(std::istream& file, uint64_t position, uint64_t count) {
  std::vector<char> bytes(count);
  file.clear();
  file.seekg(static_cast<int64_t>(position)).read(bytes.data(), std::ssize(bytes));
  bytes.resize(file.gcount());
  return bytes;
}

TorchWeights read_stream_format(std::istream& file, uint64_t size, const std::string& name,
                                const std::string& key) {
  // Only reading the pickles tells where they end.
  std::vector<char> head = read_range(file, 0, std::min(size, max_pickle_bytes / 4));
  uint64_t position = 0;
  const auto next_pickle = [&] {
    auto pickle = std::make_unique<Pickle>(name, std::span(head).subspan(position),
                                           Pickle::Holds::any_objects);
    position += pickle->size();
    return pickle;
  };
  // A magic number, a version, and the writer's byte order, which the storages do not follow.
  for (int i = 0; i < 3; ++i) next_pickle();
  const std::unique_ptr<Pickle> contents = next_pickle();
  PendingTensors tensors(*contents, name, key, Allowance(name, size));

  std::map<std::string_view, size_t> element_sizes;
  for (const PickleValue& value : contents->values()) {
    if (const auto storage = as_torch_storage(value))
      element_sizes.emplace(storage->key, storage->type->size);
  }
  const std::unique_ptr<Pickle> order = next_pickle();
  for (const PickleValue* storage : order->root().items) {
    const auto element = element_sizes.extract(storage->bytes);
    if (!element) reject("{}: has a storage of an unknown type", name);
    const std::vector<char> header = read_range(file, position, 8);
    const uint64_t count = little_endian(view_of(header));
    position += 8;
    if (position > size || count > (size - position) / element.mapped())
      reject("{}: is cut short: a storage ends early", name);
    const uint64_t bytes = count * element.mapped();
    if (tensors.needs(storage->bytes))
      tensors.supply(storage->bytes, view_of(read_range(file, position, bytes)), false);
    position += bytes;
  }
  return tensors.finish();
}

bool starts_zip(std::string_view start) {
  return start.starts_with("PK\x03\x04");
}

bool starts_tar(std::string_view start) {
  return start.size() > 262 && start.substr(257).starts_with("ustar");
}

}  // namespace
}  // namespace lockstep::data

namespace lockstep::internal {

bool starts_torch_file(std::string_view start) {
  return data::starts_zip(start) || data::Pickle::starts(start) || data::starts_tar(start);
}

TorchWeights read_torch_file(std::istream& file, const std::string& name, const std::string& key) {
  constexpr std::string_view magic_number = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  const int64_t size = file.seekg(0, std::ios::end).tellg();
  if (size < 0) reject("{}: cannot be read", name);
  const std::vector<char> bytes = data::read_range(file, 0, 512);
  const std::string_view start = data::view_of(bytes);
  if (data::starts_zip(start)) return data::read_zip_format(file, size, name, key);
  if (data::Pickle::starts(start) && start.substr(0, 24).find(magic_number) != std::string::npos)
    return data::read_stream_format(file, size, name, key);
  if (data::starts_tar(start)) {
    reject(
        "{}: is a tar archive; unpack it, or if it is in PyTorch's format of 2017, load it with "
        "torch.load and save it again",
        name);
  }
  reject("{}: was not written by torch.save; save it with torch.save(model.state_dict(), FILE)",
         name);
}

}  // namespace lockstep::internal

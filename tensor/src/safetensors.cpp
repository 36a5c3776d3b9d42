#include "lockstep/tensor/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"
#include "lockstep/internal/json_limits.h"
#include "lockstep/internal/layout.h"
#include "lockstep/internal/safetensors_header.h"
#include "lockstep/internal/stall.h"

// The format: a 64-bit length, a JSON header of that length, then the tensors' bytes back to back.
namespace lockstep {

using internal::escape_controls;
using internal::reject;
using internal::TensorAccess;
using nlohmann::json;

namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr uint64_t max_header_bytes = 100'000'000;
constexpr std::string_view metadata_key = "__metadata__";

using TypeName = std::pair<DType, std::string_view>;
constexpr std::array<TypeName, 6> type_names = {{{DType::float32, "F32"},
                                                 {DType::float16, "F16"},
                                                 {DType::bfloat16, "BF16"},
                                                 {DType::int64, "I64"},
                                                 {DType::int32, "I32"},
                                                 {DType::uint8, "U8"}}};

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  uint64_t begin;
  uint64_t end;
};

uint64_t as_count(const json& value, const std::string& tensor) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() >= (uint64_t{1} << 56)) {
    reject("tensor \"{}\" has a size or an offset that is not a valid count",
           escape_controls(tensor));
  }
  return value.get<uint64_t>();
}

Entry parse_entry(const std::string& name, const json& description) {
  const auto type_name = description.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(type_names, type_name, &TypeName::second);
  if (type == type_names.end()) {
    reject("tensor \"{}\" has the type {}; only F32, F16, BF16, I64, I32 and U8 are supported",
           escape_controls(name), escape_controls(type_name));
  }
  const json& offsets = description.at("data_offsets");
  Entry entry{name, type->first, {}, as_count(offsets.at(0), name), as_count(offsets.at(1), name)};

  uint64_t bytes = size_of(entry.dtype);
  bool overflows = false;
  for (const json& size : description.at("shape").get_ref<const json::array_t&>()) {
    entry.shape.push_back(static_cast<int64_t>(as_count(size, name)));
    overflows |= __builtin_mul_overflow(bytes, as_count(size, name), &bytes);
  }
  if (overflows || entry.end < entry.begin || entry.end - entry.begin != bytes) {
    reject("tensor \"{}\" is {}{}, which does not fit its bytes {} to {}", escape_controls(name),
           entry.dtype, entry.shape, entry.begin, entry.end);
  }
  return entry;
}

json parse_header(std::istream& file, uint64_t file_bytes) {
  std::array<char, 9> start{};
  if (!file.read(start.data(), start.size())) {
    reject("it has only {} bytes, too few for a safetensors file", file_bytes);
  }
  const std::string_view magic(start.data(), start.size());
  if (magic.back() != '{') {
    const bool from_pytorch = magic.starts_with("PK\x03\x04") || magic.starts_with("\x80\x02");
    reject("it is not a safetensors file{}",
           from_pytorch ? ", but looks like PyTorch's own format; save it again with "
                          "safetensors.torch.save_file"
                        : "");
  }
  uint64_t length = 0;
  std::copy_n(start.data(), sizeof(length), reinterpret_cast<char*>(&length));
  if (length > max_header_bytes) {
    reject("its header claims {} bytes, over the limit of {}", length, max_header_bytes);
  }
  if (length > file_bytes - sizeof(length)) reject("it is cut short inside its header");

  std::string text(length, '\0');
  file.seekg(sizeof(length)).read(text.data(), static_cast<std::streamsize>(length));
  if (const auto cause = internal::json_over_limits(text))
    reject("its header is damaged: {}", *cause);
  return json::parse(text);
}

/// The entries are in file order, and must cover the data exactly.
void check_coverage(const std::vector<Entry>& entries, uint64_t data_bytes) {
  uint64_t position = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != position) {
      reject("tensor \"{}\" overlaps the one before it, or leaves a gap",
             escape_controls(entry.name));
    }
    position = entry.end;
  }
  if (position > data_bytes) {
    reject("it is cut short: the tensors need {} bytes, but {} are there", position, data_bytes);
  }
  if (position < data_bytes) reject("it has {} bytes after the last tensor", data_bytes - position);
}

std::string header_text(const json& header) {
  try {
    return header.dump();
  } catch (const json::type_error&) {
    internal::fail("safetensors: names and metadata must be valid UTF-8");
  }
}

struct Header {
  std::vector<Entry> entries;  ///< In file order.
  std::map<std::string, std::string> metadata;
};

Header read_header(std::istream& file, uint64_t file_bytes) {
  Header header;
  try {
    const json members = parse_header(file, file_bytes);
    for (const auto& [name, description] : members.get_ref<const json::object_t&>()) {
      if (name != metadata_key) {
        header.entries.push_back(parse_entry(name, description));
      } else if (!description.is_null()) {
        description.get_to(header.metadata);
      }
    }
  } catch (const json::exception& cause) {
    reject("its header is damaged ({})", cause.what());
  }
  std::ranges::sort(header.entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  check_coverage(header.entries, file_bytes - static_cast<uint64_t>(file.tellg()));
  return header;
}

Safetensors read_contents(std::istream& file, uint64_t file_bytes) {
  Header header = read_header(file, file_bytes);
  Safetensors contents{.metadata = std::move(header.metadata)};
  for (const Entry& entry : header.entries) {
    Tensor tensor = Tensor::empty(entry.shape, {.dtype = entry.dtype});
    file.read(reinterpret_cast<char*>(TensorAccess::mutable_bytes(tensor)),
              static_cast<std::streamsize>(tensor.nbytes()));
    if (!file) reject("tensor \"{}\" could not be read", escape_controls(entry.name));
    contents.tensors[entry.name] = tensor;
  }
  return contents;
}

/// Returns read(stream, its size). Any Error is the file's fault, and gets `prefix` in front.
template <typename Read>
auto read_or_reject(const Read& read, std::istream& file, uint64_t file_bytes,
                    const std::string& prefix) {
  try {
    return read(file, file_bytes);
  } catch (const Error& cause) {
    reject("{}{}", prefix, cause.what());
  }
}

template <typename Read>
auto read_file(const Read& read, const std::filesystem::path& path, const std::string& prefix) {
  const internal::FileWait wait("reading", path);
  std::error_code error;
  const uint64_t file_bytes = std::filesystem::file_size(path, error);
  if (error) reject("cannot read {}: {}", path.string(), error.message());
  std::ifstream file(path, std::ios::binary);
  if (!file) reject("cannot read {}: {}", path.string(), internal::last_system_error());
  return read_or_reject(read, file, file_bytes, prefix);
}

}  // namespace

std::string encode_safetensors(const Safetensors& contents) {
  // Widest elements first, so that every tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> tensors(contents.tensors.begin(),
                                                      contents.tensors.end());
  std::ranges::sort(tensors, {}, [](const auto& named) {
    return std::pair(-static_cast<int>(size_of(named.second.dtype())), named.first);
  });

  json header = json::object();
  if (!contents.metadata.empty()) header[std::string(metadata_key)] = contents.metadata;
  size_t data_bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    internal::require(name != metadata_key, "safetensors: the name {} is reserved", name);
    internal::require(tensor.defined(), "safetensors: tensor \"{}\" is undefined", name);
    header[name] = {
        {"dtype", std::ranges::find(type_names, tensor.dtype(), &TypeName::first)->second},
        {"shape", std::vector<int64_t>(tensor.shape().begin(), tensor.shape().end())},
        {"data_offsets", {data_bytes, data_bytes + tensor.nbytes()}}};
    data_bytes += tensor.nbytes();
  }
  std::string text = header_text(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');

  const uint64_t length = text.size();
  std::string bytes;
  bytes.reserve(sizeof(length) + length + data_bytes);
  bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(text);
  for (const auto& [name, tensor] : tensors) {
    const Tensor plain = tensor.to(Device::cpu()).contiguous();
    bytes.append(reinterpret_cast<const char*>(TensorAccess::bytes(plain)), plain.nbytes());
  }
  return bytes;
}

Safetensors decode_safetensors(std::string_view bytes) {
  std::istringstream stream{std::string(bytes)};
  return read_or_reject(read_contents, stream, bytes.size(), "");
}

void save_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  internal::write_file_atomically(path, encode_safetensors(contents));
}

Safetensors load_safetensors(const std::filesystem::path& path) {
  return read_file(read_contents, path, fmt::format("cannot load {}: ", path.string()));
}

std::map<std::string, std::string> internal::safetensors_metadata(const std::filesystem::path& path,
                                                                  const std::string& prefix) {
  return read_file(read_header, path, prefix).metadata;
}

}  // namespace lockstep

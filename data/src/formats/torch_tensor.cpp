#include "formats/torch_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

#include "formats/bytes.h"

namespace lockstep::data {
namespace {

using internal::reject;
using Kind = PickleValue::Kind;
using Read = TorchType::Read;

// Those that are never read are here because the old format cannot be walked without their sizes.
constexpr auto torch_types = std::to_array<TorchType>({
    {"float32", "FloatStorage", 4, Read::as_it_is, DType::float32},
    {"float16", "HalfStorage", 2, Read::as_it_is, DType::float16},
    {"bfloat16", "BFloat16Storage", 2, Read::as_it_is, DType::bfloat16},
    {"float64", "DoubleStorage", 8, Read::from_double, DType::float32},
    {"int64", "LongStorage", 8, Read::as_it_is, DType::int64},
    {"int32", "IntStorage", 4, Read::as_it_is, DType::int32},
    {"int16", "ShortStorage", 2, Read::from_signed, DType::int64},
    {"int8", "CharStorage", 1, Read::from_signed, DType::int64},
    {"uint8", "ByteStorage", 1, Read::as_it_is, DType::uint8},
    {"uint8", "UntypedStorage", 1, Read::as_it_is, DType::uint8},
    {"uint16", "", 2, Read::from_unsigned, DType::int64},
    {"uint32", "", 4, Read::from_unsigned, DType::int64},
    {"uint64", "", 8, Read::as_it_is, DType::int64},
    {"bool", "BoolStorage", 1, Read::as_it_is, DType::uint8},
    {"complex64", "ComplexFloatStorage", 8},
    {"complex128", "ComplexDoubleStorage", 16},
    {"qint8", "QInt8Storage", 1},
    {"quint8", "QUInt8Storage", 1},
    {"qint32", "QInt32Storage", 4},
});

/// By the last part of a name such as torch.cuda.FloatStorage. Null if there is none.
const TorchType* type_named(const PickleValue& value, std::string_view TorchType::* column) {
  if (value.kind != Kind::callable || value.items[1]->bytes.empty()) return nullptr;
  const auto* found = std::ranges::find(torch_types, value.items[1]->bytes, column);
  return found == torch_types.end() ? nullptr : found;
}

/// The call that makes a tensor's elements.
struct Rebuild {
  std::string function;
  const std::vector<PickleValue*>* arguments;
};

/// Looks inside a Parameter, a subclass of Tensor, and a tensor from an unusual device.
Rebuild rebuild_of(const PickleValue& value) {
  Rebuild call{value.kind == Kind::call ? value.name() : "", &value.items};
  const PickleValue* state = value.state;
  for (int depth = 0; depth < 4; ++depth) {
    const auto& [function, arguments] = call;
    const bool is_parameter = function == "torch.nn.parameter.Parameter";
    if (function.starts_with("torch._tensor._rebuild_from_type") && arguments->size() == 4) {
      call = {(*arguments)[0]->name(), &(*arguments)[2]->items};
    } else if ((is_parameter || function.starts_with("torch._utils._rebuild_parameter") ||
                function == "torch._utils._rebuild_device_tensor_from_cpu_tensor") &&
               !arguments->empty()) {
      call = {arguments->front()->name(), &arguments->front()->items};
    } else if (is_parameter && state != nullptr && !state->items.empty()) {  // Before PyTorch 0.4.
      call = {state->items[0]->name(), &state->items[0]->items};
    } else {
      break;
    }
  }
  return call;
}

bool is_plain(const Rebuild& call) {
  return call.function.starts_with("torch._utils._rebuild_tensor") && call.arguments->size() >= 4;
}

bool is_count(const PickleValue* value) {
  return value->kind == Kind::integer && value->integer >= 0 && value->integer < int64_t{1} << 56;
}

Shape as_shape(const PickleValue& value, const std::string& name) {
  if (value.kind != Kind::sequence || value.items.size() > Shape::max_size ||
      !std::ranges::all_of(value.items, is_count))
    reject("{} has a shape or strides that are not up to {} counts", name, Shape::max_size);
  Shape shape;
  for (const PickleValue* item : value.items) shape.push_back(item->integer);
  return shape;
}

void measure(TorchTensor& tensor, const std::string& name) {
  // Even beside a zero, the other sizes must have a product.
  auto bytes = static_cast<int64_t>(size_of(tensor.type->becomes));
  int64_t reach = tensor.offset + 1;
  bool overflows = false;
  for (int dim = 0; dim < tensor.shape.size(); ++dim) {
    const int64_t size = std::max<int64_t>(tensor.shape[dim], 1);
    int64_t span = 0;
    overflows |= __builtin_mul_overflow(bytes, size, &bytes) ||
                 __builtin_mul_overflow(size - 1, tensor.strides[dim], &span) ||
                 __builtin_add_overflow(reach, span, &reach);
  }
  if (overflows) reject("{} has the impossible shape {}", name, tensor.shape);
  if (tensor.shape.numel() == 0) return;
  tensor.reach = reach;
  tensor.bytes = bytes;
}

}  // namespace

std::optional<TorchStorage> as_torch_storage(const PickleValue& value) {
  // ("storage", class, key, device, count), and in the old format None or (key, first, count).
  const std::vector<PickleValue*>& id = value.items;
  if (value.kind != Kind::persistent || id.size() < 5 || id[0]->bytes != "storage") return {};
  TorchStorage storage{id[2]->bytes, type_named(*id[1], &TorchType::storage_class)};
  if (storage.type == nullptr || storage.key.size() > 64) return {};
  if (id.size() > 5 && id[5]->items.size() == 3) {
    if (!is_count(id[5]->items[1])) return {};
    storage.first = id[5]->items[1]->integer;
  }
  return storage;
}

bool is_torch_tensor(const PickleValue& value) {
  return rebuild_of(value).function.starts_with("torch._utils._rebuild_");
}

bool may_be_parameter(const PickleValue& value) {
  const Rebuild call = rebuild_of(value);
  if (!is_plain(call)) return is_torch_tensor(value);
  const std::optional<TorchStorage> storage = as_torch_storage(*call.arguments->front());
  return storage && is_floating(storage->type->becomes) && !(*call.arguments)[2]->items.empty();
}

TorchTensor as_torch_tensor(const PickleValue& value, const std::string& name) {
  const Rebuild call = rebuild_of(value);
  if (!is_plain(call)) {
    reject("{} is sparse, quantised or without data ({}); save it as a dense tensor of floats",
           name, call.function);
  }
  // (storage, offset, shape, strides, requires_grad, hooks), in version 3 the type, and then flags.
  const std::vector<PickleValue*>& arguments = *call.arguments;
  const std::optional<TorchStorage> storage = as_torch_storage(*arguments[0]);
  if (!storage || !is_count(arguments[1])) reject("{} has no valid storage or offset", name);
  const bool names_type = call.function.ends_with("_v3") && arguments.size() > 6;
  TorchTensor tensor{*storage,
                     names_type ? type_named(*arguments[6], &TorchType::name) : storage->type,
                     storage->first + arguments[1]->integer, as_shape(*arguments[2], name),
                     as_shape(*arguments[3], name)};
  if (tensor.type == nullptr || tensor.type->read == Read::never) {
    reject("{} has the type {}, which is not supported; save it as float32", name,
           names_type ? arguments[6]->name() : std::string(storage->type->name));
  }
  if (arguments.size() > 6 && arguments.back()->kind == Kind::dict &&
      !arguments.back()->items.empty())
    reject("{} is a negated view; save its resolve_neg()", name);
  if (tensor.shape.size() != tensor.strides.size())
    reject("{} has the shape {}, but the strides {}", name, tensor.shape, tensor.strides);
  measure(tensor, name);
  return tensor;
}

Tensor decode_torch_storage(std::string_view bytes, const TorchType& type, bool is_big_endian) {
  const size_t count = bytes.size() / type.size;
  Tensor elements = Tensor::empty({static_cast<int64_t>(count)}, {.dtype = type.becomes});
  if (count == 0) return elements;
  std::byte* out = internal::TensorAccess::mutable_bytes(elements);
  if (type.read == Read::as_it_is && !is_big_endian) {
    std::memcpy(out, bytes.data(), count * type.size);
    return elements;
  }
  const size_t size = size_of(type.becomes);
  for (size_t i = 0; i < count; ++i) {
    const std::string_view element = bytes.substr(i * type.size, type.size);
    uint64_t bits = is_big_endian ? big_endian(element) : little_endian(element);
    if (type.read == Read::from_signed) bits = sign_extend(bits, type.size);
    if (type.read == Read::from_double)
      bits = std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
    std::memcpy(out + i * size, &bits, size);  // Lockstep runs only where the low bytes come first.
  }
  return elements;
}

}  // namespace lockstep::data

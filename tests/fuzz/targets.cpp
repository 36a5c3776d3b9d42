#include "fuzz/targets.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "lockstep/internal/torch_file.h"
#include "lockstep/tensor/error.h"
#include "lockstep/tensor/safetensors.h"

#include "data/pickles.h"
#include "data/torch_files.h"
#include "formats/cifar_batch.h"
#include "formats/idx.h"
#include "formats/numpy.h"
#include "fuzz/picture_targets.h"
#include "heartbeat/heartbeat.h"
#include "rendezvous/frames.h"
#include "rendezvous/store_protocol.h"
#include "rendezvous/token.h"

namespace lockstep::testing {
namespace {

namespace wire = dist::internal;

using Seeds = std::vector<std::string>;

void ensure(bool condition, const std::string& claim) {
  if (!condition) throw std::logic_error("it is not true that " + claim);
}

/// The size of a gzipped file is not known before it is read.
data::Input input_of(std::string_view bytes, bool tell_size) {
  data::Source source = data::open_bytes("input", bytes);
  if (!tell_size) source.size.reset();
  return data::Input(std::move(source));
}

void use(data::Records records, const Shape& picture) {
  const int64_t count = std::ssize(records.labels);
  // An Input has memory to spare, in which ASan would not notice a stray read.
  const int64_t last =
      records.offset + (count - 1) * records.stride + (picture.numel() - 1) * records.byte_stride;
  ensure(count == 0 || (records.offset >= 0 && last < std::ssize(records.input.all())),
         "the pixels lie inside the file");
  std::vector<data::Records> files;
  files.push_back(std::move(records));
  ensure(data::assemble(std::move(files), picture, {}).size() == count, "each label has a picture");
}

/// The first byte is twice the size of the file of labels, plus 1 if sizes are unknown. That file
/// follows, and then the images.
void parse_idx_pair(std::string_view bytes) {
  const size_t labels_size = bytes.empty() ? 0 : static_cast<uint8_t>(bytes.front()) / 2;
  const bool tell_size = !bytes.empty() && bytes.front() % 2 == 0;
  bytes.remove_prefix(bytes.empty() ? 0 : 1);
  const std::string_view labels = bytes.substr(0, labels_size);
  use(data::parse_idx(input_of(bytes.substr(labels.size()), tell_size), input_of(labels, tell_size),
                      10),
      {1, data::mnist_side, data::mnist_side});
}

Seeds idx_seeds() {
  Seeds seeds;
  for (const int count : {1, 2}) {
    const Pictures pictures = random_mnist(count);
    const std::string labels = idx_labels(pictures);
    seeds.push_back(static_cast<char>(2 * labels.size() + count % 2) + labels +
                    idx_images(pictures));
  }
  return seeds;
}

void parse_cifar(std::string_view bytes, const data::CifarFormat& format, bool tell_size) {
  use(data::parse_cifar_batch(input_of(bytes, tell_size), format),
      {data::cifar_channels, data::cifar_side, data::cifar_side});
}

/// The first byte chooses the data set, and whether the size is known.
void parse_cifar_binary(std::string_view bytes) {
  const int choice = bytes.empty() ? 0 : static_cast<uint8_t>(bytes.front());
  bytes.remove_prefix(bytes.empty() ? 0 : 1);
  parse_cifar(bytes, (choice & 1) == 0 ? data::cifar10_format : data::cifar100_format,
              (choice & 2) == 0);
}

Seeds cifar_binary_seeds() {
  return {'\0' + cifar_binary(random_cifar(1)), '\1' + cifar_binary(random_cifar(1, 100), 2),
          '\2' + cifar_binary(random_cifar(2))};
}

void parse_pickle(std::string_view bytes) {
  // First in memory of the exact size, where ASan sees every stray read.
  std::vector<char> exact(bytes.begin(), bytes.end());
  const data::Pickle pickle("input", exact);
  for (const data::PickleValue* value : pickle.root().items) data::as_integers(*value);
  parse_cifar(bytes, data::cifar10_format, true);
}

Seeds pickle_seeds() {
  Seeds seeds;
  for (const PickleStyle& style : std::vector<PickleStyle>{
           {},
           {.python = 3, .protocol = 2, .bytes_keys = true},
           {.python = 3, .protocol = 3, .labels_as_array = true},
           {.python = 3, .protocol = 4, .numpy_core = "numpy._core", .column_major = true},
           {.python = 3, .protocol = 5, .labels_as_array = true}}) {
    // Without pictures, every mutation hits an instruction.
    for (const int count : {0, 1}) seeds.push_back(cifar_pickle(random_cifar(count), style));
  }
  return seeds;
}

void parse_safetensors(std::string_view bytes) {
  const std::string encoded = encode_safetensors(decode_safetensors(bytes));
  ensure(encode_safetensors(decode_safetensors(encoded)) == encoded, "it survives a round trip");
}

Seeds safetensors_seeds() {
  Safetensors contents;
  Seeds seeds = {encode_safetensors(contents)};
  contents.metadata["format"] = "pt";
  for (const auto& [dtype, shape] : {std::pair<DType, Shape>{DType::float32, {2, 1, 2, 3}},
                                     {DType::int64, {}},
                                     {DType::bfloat16, {0, 3}},
                                     {DType::uint8, {5}}}) {
    contents.tensors[std::to_string(seeds.size())] = Tensor::zeros(shape, {.dtype = dtype});
    seeds.push_back(encode_safetensors(contents));
  }
  // Chance seldom makes an escape or a long number that is still JSON.
  const Tensor hollow = Tensor::empty({0, 100'000'000, 100'000'000});
  seeds.push_back(encode_safetensors({.tensors = {{"two\nlines\x01", hollow}}}));
  return seeds;
}

void parse_torch_file(std::string_view bytes) {
  std::istringstream file{std::string(bytes)};
  for (const auto& [name, tensor] : internal::read_torch_file(file, "input", "ema").tensors)
    ensure(tensor.is_contiguous(), "a tensor is contiguous");
}

/// The old format has no checksums, so it is there that mutations reach the pickle.
Seeds torch_file_seeds() {
  const std::string view = py::tensor(py::storage("FloatStorage", "0", 6), {2, 2}, {1, 3}, 1);
  const std::string counter = py::tensor(py::storage("ShortStorage", "1", 1), {}, {});
  const std::string weights = py::ordered_dict(
      {{"w", py::call("torch._utils", "_rebuild_parameter", {view, py::none, py::none})},
       {"n", counter}});
  const std::string checkpoint =
      py::dict({{"model", weights},
                {"others", py::tuple({py::dict({{"w", view}})})},
                {"args", py::object("argparse", "Namespace", py::dict({{"lr", py::integer(1)}}))}});
  const TorchStorages storages = {{"0", 6, bytes_of<float>({1, 2, 3, 4, 5, 6})},
                                  {"1", 1, bytes_of<int16_t>({-7})}};
  return {torch_stream(weights, storages), torch_stream(checkpoint, storages),
          zip(torch_records(weights, storages)),
          zip(torch_records(checkpoint, storages), "compression=deflate,zip64"),
          std::string(saved_by_pytorch())};
}

std::string handshake(std::string_view token) {
  const std::string proof = wire::prove(token, wire::StoreSession::client_task("challenge"));
  return wire::pack({wire::store_greeting, wire::pack({proof, "our challenge"})});
}

void serve(std::string_view bytes, bool is_member, size_t first_packet) {
  static const std::string introduction = handshake("token");
  wire::Table table = {{"terms", "of another rank"}};
  {
    wire::StoreSession session(table, "token", "challenge", "127.0.0.1");
    if (is_member) session.receive(introduction);
    std::string replies = session.receive(bytes.substr(0, first_packet));
    replies += session.receive(bytes.substr(std::min(first_packet, bytes.size())));
    while (wire::pop_frame(replies)) {
    }
    ensure(replies.empty(), "replies are whole frames");
    ensure(session.is_trusted() == is_member, "only the token earns trust");
  }
  ensure(table == wire::Table{{"terms", "of another rank"}}, "a client takes just its keys along");
}

/// The first byte says who speaks: a stranger to the store, a member of the job to the store, or a
/// rank to the watch. It also says where the stream is cut in two.
void parse_rendezvous(std::string_view bytes) {
  const size_t choice = bytes.empty() ? 0 : static_cast<uint8_t>(bytes.front());
  bytes.remove_prefix(bytes.empty() ? 0 : 1);
  try {
    if (choice % 3 < 2) return serve(bytes, choice % 3 == 1, choice / 3);
    const std::string encoded = wire::encode(wire::parse_heartbeat(bytes));
    ensure(wire::encode(wire::parse_heartbeat(encoded)) == encoded, "it survives a round trip");
  } catch (const Error& refusal) {  // No user can mend a peer, so these throw the plain kind.
    throw InputError(refusal.what());
  }
}

Seeds rendezvous_seeds() {
  const std::string insert = 'i' + wire::pack({"rank/1", wire::pack({"machine", "net", "::1"})});
  return {'\0' + handshake("another token"), '\3' + wire::make_frame("lockstep rendezvous 1\n"),
          '\1' + wire::pack({'f' + wire::pack({"terms"}), insert, insert,
                             'm' + wire::pack({"x", "terms"})}),
          '\2' + wire::encode({.started = 12, .finished = 11, .operation = "barrier()"})};
}

}  // namespace

bool FuzzTarget::takes(std::string_view bytes) const {
  try {
    parse(bytes);
    return true;
  } catch (const InputError& error) {
    const std::string message = error.what();
    ensure(std::ranges::none_of(message, [](unsigned char byte) { return byte < ' '; }),
           "this is one plain line: " + message);
    return false;
  }
}

std::span<const FuzzTarget> fuzz_targets() {
  static const std::vector<FuzzTarget> targets = [] {
    std::vector<FuzzTarget> all = {{"idx", parse_idx_pair, idx_seeds},
                                   {"cifar", parse_cifar_binary, cifar_binary_seeds},
                                   {"pickle", parse_pickle, pickle_seeds},
                                   {"safetensors", parse_safetensors, safetensors_seeds},
                                   {"torch", parse_torch_file, torch_file_seeds},
                                   {"rendezvous", parse_rendezvous, rendezvous_seeds}};
    for (const FuzzTarget& target : picture_fuzz_targets()) all.push_back(target);
    return all;
  }();
  return targets;
}

}  // namespace lockstep::testing

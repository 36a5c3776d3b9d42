#include "lockstep/internal/torch_file.h"

#include <sstream>

#include <gmock/gmock.h>

#include "data/torch_files.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using namespace std::string_literals;
using internal::TorchWeights;
using ::testing::ElementsAre;

const TorchStorages six_floats = {{"0", 6, bytes_of<float>({0, 1, 2, 3, 4, 5})}};

std::string view(const Shape& shape, const Strides& strides, int64_t offset = 0) {
  return py::tensor(py::storage("FloatStorage", "0", 6), shape, strides, offset);
}

/// A state dict whose "w" is the one number `value`.
std::string weights(int64_t value) {
  return py::ordered_dict({{"w", view({1}, {1}, value)}});
}

std::string module_object() {
  return py::object("torchvision.models.resnet", "ResNet",
                    py::dict({{"training", "\x88"}, {"_parameters", weights(1)}}));
}

TorchWeights read(const std::string& bytes, const std::string& key = "") {
  std::istringstream file(bytes);
  return internal::read_torch_file(file, "the file", key);
}

TorchWeights read_saved(const std::string& value, const std::string& key = "") {
  return read(zip(torch_records(value, six_floats)), key);
}

TorchWeights read_tensor(const std::string& tensor) {
  return read_saved(py::dict({{"w", tensor}}));
}

float value_in(const TorchWeights& file) {
  return file.tensors.at("w").item();
}

TEST(TorchFile, ReadsWhatPyTorchWrote) {
  const TorchWeights file = read(std::string(saved_by_pytorch()));
  EXPECT_EQ(file.key, "state_dict");
  EXPECT_EQ(file.tensors.at("t").shape(), Shape({3, 2}));
  EXPECT_THAT(file.tensors.at("t").to_vector(), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_EQ(file.tensors.at("h").dtype(), DType::bfloat16);
  EXPECT_THAT(file.tensors.at("h").to_vector(), ElementsAre(1.5, -2));
}

TEST(TorchFile, ReadsViewsOfOneStorageInEveryContainer) {
  const std::string value = py::ordered_dict({{"channels_last", view({1, 2, 1, 3}, {6, 1, 6, 2})},
                                              {"expanded", view({2, 2}, {0, 2}, 3)},
                                              {"scalar", view({}, {}, 5)},
                                              {"empty", view({0, 9}, {9, 1}, 77)},
                                              {"epoch", py::integer(3)}});
  const NamedFiles records = torch_records(value, six_floats);
  const NamedFiles rezipped = {{"data/0", records[1].second}, {"data.pkl", records[0].second}};
  for (const std::string& bytes :
       {zip(records), zip(records, "zip64"), zip(records, "fakecrc32"),
        zip(rezipped, "compression=deflate"), torch_stream(value, six_floats)}) {
    EXPECT_TRUE(internal::starts_torch_file(bytes.substr(0, 512)));
    const StateDict tensors = read(bytes).tensors;
    ASSERT_EQ(tensors.size(), 4U);
    EXPECT_THAT(tensors.at("channels_last").to_vector(), ElementsAre(0, 2, 4, 1, 3, 5));
    EXPECT_THAT(tensors.at("expanded").to_vector(), ElementsAre(3, 5, 3, 5));
    EXPECT_EQ(tensors.at("scalar").item(), 5);
    EXPECT_EQ(tensors.at("empty").shape(), Shape({0, 9}));
  }
}

TEST(TorchFile, ReadsEachTypeInEitherByteOrder) {
  const std::vector<std::tuple<std::string, std::string, float>> cases = {
      {"FloatStorage", bytes_of<float>({-1.5F}), -1.5F},
      {"DoubleStorage", bytes_of<double>({0.1}), 0.1F},
      {"HalfStorage", bytes_of<uint16_t>({0xbe00}), -1.5F},
      {"BFloat16Storage", bytes_of<uint16_t>({0xbfc0}), -1.5F},
      {"LongStorage", bytes_of<int64_t>({-300}), -300.F},
      {"IntStorage", bytes_of<int32_t>({-300}), -300.F},
      {"ShortStorage", bytes_of<int16_t>({-300}), -300.F},
      {"CharStorage", bytes_of<int8_t>({-3}), -3.F},
      {"ByteStorage", bytes_of<uint8_t>({200}), 200.F},
      {"BoolStorage", bytes_of<uint8_t>({1}), 1.F}};
  for (const auto& [type, bytes, expected] : cases) {
    const std::string value = py::dict({{"w", py::tensor(py::storage(type, "0", 1), {1}, {1})}});
    EXPECT_EQ(value_in(read(torch_stream(value, {{"0", 1, bytes}}))), expected) << type;
    NamedFiles records = torch_records(value, {{"0", 1, {bytes.rbegin(), bytes.rend()}}});
    records.emplace_back("archive/byteorder", "big");
    EXPECT_EQ(value_in(read(zip(records))), expected) << type;
  }

  const auto of_type = [](const std::string& type) {
    const std::string tensor = py::call("torch._utils", "_rebuild_tensor_v3",
                                        {py::storage("UntypedStorage", "0", 2), py::integer(0), ")",
                                         ")", "\x89", py::none, py::global("torch", type)});
    return read(torch_stream(py::dict({{"w", tensor}}), {{"0", 2, "\xff\xff"}}));
  };
  EXPECT_EQ(value_in(of_type("uint16")), 65535);
  EXPECT_REFUSED(of_type("float8_e5m2"), "\"w\" has the type torch.float8_e5m2");
}

TEST(TorchFile, ReadsParametersAndOldSpellings) {
  const std::string two = view({1}, {1}, 2);
  const py::Values arguments = {py::storage("FloatStorage", "0", 6), py::integer(2), ")", ")"};
  const std::string part = py::tuple({py::text("1"), py::integer(2), py::integer(1)});
  for (const std::string& tensor :
       {py::call("torch._utils", "_rebuild_parameter", {two, "\x88", py::none}),
        py::call("torch._utils", "_rebuild_tensor", arguments),
        py::call("torch._tensor", "_rebuild_from_type_v2",
                 {py::global("torch._utils", "_rebuild_tensor_v2"), py::global("mine", "Tensor"),
                  py::tuple(arguments), "}"}),
        py::object("torch.nn.parameter", "Parameter", py::tuple({two, py::none})),
        py::tensor(py::storage("FloatStorage", "0", 6, part), {1}, {1})})
    EXPECT_EQ(value_in(read_tensor(tensor)), 2);
  const std::string pairs = py::tuple({py::tuple({py::text("w"), two})});
  EXPECT_EQ(value_in(read_saved(py::call("collections", "OrderedDict", {pairs}))), 2);
}

TEST(TorchFile, LeavesAllElseInACheckpointAlone) {
  // The file lacks this storage, so reading it would fail.
  const std::string absent = py::tensor(py::storage("FloatStorage", "9", 1), {1}, {1});
  const std::string optimizer = py::dict(
      {{"state", py::dict({{"0", py::dict({{"exp_avg", absent}})}})}, {"param_groups", "]"}});
  const std::string generator = py::tensor(py::storage("ByteStorage", "8", 1), {1}, {1});
  for (const std::string key : {"state_dict", "model_state_dict", "model", "my_cnn"}) {
    const TorchWeights file = read_saved(
        py::dict({{"best_acc1", view({}, {})},
                  {"optimizer", optimizer},
                  {"rng", py::dict({{"cpu", generator}})},
                  {"scores", py::dict({{"top1", view({}, {})}})},
                  {"criterion", module_object()},
                  {"hook", py::call("mine", "run_me", {py::text("now")})},
                  {"deque", py::call("collections", "deque", {}) + "(NNe"},
                  {"sets", py::tuple({"\x8f(N\x90", "(N\x91"})},
                  {"numbers", py::tuple({"\x8a\x09" + std::string(9, '\1'), "I4294967296\n"})},
                  {key, weights(4)}}));
    EXPECT_EQ(value_in(file), 4);
    EXPECT_EQ(file.key, key);
    EXPECT_EQ(file.other_keys, "");
  }
}

TEST(TorchFile, TakesTheConventionalOfSeveralModelsOrAsks) {
  const std::string both =
      py::dict({{"ema", py::dict({{"model", weights(1)}})}, {"model", weights(2)}});
  EXPECT_EQ(value_in(read_saved(both)), 2);
  EXPECT_EQ(read_saved(both).other_keys, "ema.model");
  EXPECT_EQ(value_in(read_saved(both, "ema.model")), 1);
  EXPECT_EQ(read_saved(py::dict({{"run", both}})).key, "run.model");

  const std::string gan =
      py::dict({{"generator", py::dict({{"state_dict", weights(1)}})}, {"critic", weights(2)}});
  EXPECT_REFUSED(read_saved(gan), "under critic, generator.state_dict", "as in the file:critic");
  EXPECT_EQ(value_in(read_saved(gan, "critic")), 2);
  EXPECT_EQ(value_in(read_saved(py::tuple({weights(1), weights(2)}), "1")), 2);
}

TEST(TorchFile, SaysWhatToSaveInstead) {
  for (const std::string& value :
       {module_object(), py::dict({{"model", module_object()}, {"normalize", weights(1)}})})
    EXPECT_REFUSED(read_saved(value), "whole pickled model", "model.state_dict()");
  EXPECT_REFUSED(read_saved(view({1}, {1})), "no dict of tensors");
  EXPECT_REFUSED(read(zip({{"m/data.pkl", "\x80\x02N."}, {"m/constants.pkl", ""}})), "TorchScript");
  EXPECT_REFUSED(read(zip({{"best.pth", "x"}})), "\"best.pth\"", "unpack");
  EXPECT_REFUSED(read(tar({{"sys_info", "x"}})), "tar archive");
  EXPECT_REFUSED(read("\x80\x02}."), "not written by torch.save");
  EXPECT_REFUSED(read_tensor(py::call("torch._utils", "_rebuild_qtensor", {})), "quantised");
}

TEST(TorchFile, NamesDamage) {
  std::string bytes = zip(torch_records(weights(1), six_floats));
  EXPECT_REFUSED(read(bytes.substr(0, bytes.find("PK\x01\x02"))), "is cut short");
  bytes[bytes.find(six_floats[0].bytes)] = 1;
  EXPECT_REFUSED(read(bytes), "damaged zip archive", "CRC");
  const std::string stream = torch_stream(weights(1), six_floats);
  for (size_t size = 15; size < stream.size(); ++size)
    EXPECT_REFUSED(read(stream.substr(0, size)), "is cut short");
  EXPECT_REFUSED(read(zip(torch_records(weights(1), {}))), "\"w\" has no data");
  EXPECT_REFUSED(read_tensor(view({2, 3}, {3, 1}, 1)), "needs 7 elements, but its storage has 6");
  EXPECT_REFUSED(read_tensor(view({2}, {-1}, 1)), "strides");
  EXPECT_REFUSED(read_tensor(view({2}, {1, 1})), "but the strides");
}

TEST(TorchFile, ChecksSizesBeforeItTakesMemory) {
  constexpr int64_t vast = int64_t{1} << 40;
  EXPECT_REFUSED(read_tensor(view({vast}, {0})), "the limit for a file of its size");
  EXPECT_REFUSED(read_tensor(view({0, vast, vast}, {0, 0, 0})), "impossible shape");
  NamedFiles views;
  for (int i = 0; i < 100; ++i) views.emplace_back(std::to_string(i), view({1 << 20}, {0}));
  EXPECT_REFUSED(read_saved(py::dict(views)), "the limit for a file of its size");
  EXPECT_REFUSED(read(torch_stream(weights(1), {{"0", vast, ""}})), "is cut short");

  // The first member claims 2 GB, in its own header and in the index.
  std::string bomb = zip(torch_records(weights(1), six_floats), "compression=deflate");
  bomb[25] = bomb[bomb.find("PK\x01\x02") + 27] = '\x7f';
  EXPECT_REFUSED(read(bomb), "over the limit");
}

TEST(TorchFile, SurvivesCyclesAndDeepNesting) {
  const std::string cycle = "}q\x01"s + py::text("self") + "h\x01s";
  EXPECT_EQ(value_in(read_saved(py::dict({{"cycle", cycle}, {"net", weights(3)}}))), 3);
  EXPECT_REFUSED(read_saved(weights(1) + std::string(100'000, '\x85')), "no dict of tensors");
  // One long tuple, as the arguments of many calls.
  std::string calls = "(" + std::string(100'000, 'N') + "tq\x01" + py::global("a", "b") + "q\x02";
  for (int i = 0; i < 100'000; ++i) calls += "h\x02h\x01R";
  EXPECT_REFUSED(read_saved(calls), "far too many objects");
}

}  // namespace
}  // namespace lockstep::testing

#include "lockstep/tensor/safetensors.h"

#include <csignal>
#include <iterator>
#include <random>
#include <string>

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "lockstep/tensor/random.h"

#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

std::string file_with(const std::string& header, const std::string& data = "") {
  std::string bytes;
  for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(header.size() >> shift);
  return bytes + header + data;
}

/// A file with four bytes of data for one tensor, "w".
std::string file_describing(const std::string& dtype, const std::string& shape,
                            const std::string& offsets) {
  return file_with(
      R"({"w":{"dtype":)" + dtype + R"(,"shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}",
      "abcd");
}

Safetensors small_contents() {
  return {{{"a", Tensor::arange(3)}, {"b", Tensor::ones({2, 2})}}, {{"format", "1"}}};
}

/// Lets this process write only short files, as on a disk that is nearly full.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &original_);
    const rlimit lower{bytes, original_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &lower);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &original_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit original_{};
};

class SafetensorsFile : public ::testing::Test {
 protected:
  Safetensors round_trip(const Safetensors& contents) const {
    save_safetensors(path, contents);
    return load_safetensors(path);
  }

  Safetensors load(const std::string& bytes) const {
    testing::write_file(path, bytes);
    return load_safetensors(path);
  }

  void expect_refused(const std::string& bytes, const std::string& cause = "") const {
    EXPECT_THAT(testing::error_from<InputError>([&] { load(bytes); }),
                AllOf(HasSubstr(path.string()), HasSubstr(cause), Not(HasSubstr("\n"))))
        << ::testing::PrintToString(bytes.substr(0, 120));
  }

  int64_t files_in_folder() const {
    return std::distance(std::filesystem::directory_iterator(folder.path()), {});
  }

  testing::TempFolder folder;
  std::filesystem::path path = folder / "model.safetensors";
};

TEST_F(SafetensorsFile, KeepsEveryTypeAndShape) {
  using enum DType;
  Rng rng;
  Safetensors saved;
  for (const DType dtype : {uint8, float16, int64, bfloat16, int32, float32}) {
    for (const Shape& shape : {Shape{}, {0}, {3}, {2, 0, 3}, {2, 3, 1, 5}}) {
      Tensor values = rand(shape, rng);
      saved.tensors[to_string(dtype) + to_string(shape)] = (values *= 255).to(dtype);
    }
  }
  const Safetensors loaded = round_trip(saved);
  ASSERT_EQ(loaded.tensors.size(), saved.tensors.size());
  for (const auto& [name, tensor] : loaded.tensors) {
    EXPECT_EQ(to_string(tensor.dtype()) + to_string(tensor.shape()), name);
    EXPECT_EQ(tensor.to_vector(), saved.tensors.at(name).to_vector()) << name;
  }
  EXPECT_EQ(testing::read_file(path), encode_safetensors(saved));
}

TEST_F(SafetensorsFile, KeepsAwkwardNamesAndMetadata) {
  const std::string awkward = "a \"b\" \\ \n\t\x01 é 😀";
  const Safetensors saved{{{awkward, Tensor::ones({})}}, {{awkward, awkward}, {"", ""}}};
  const Safetensors loaded = round_trip(saved);
  EXPECT_EQ(loaded.metadata, saved.metadata);
  EXPECT_TRUE(loaded.tensors.contains(awkward));
}

TEST_F(SafetensorsFile, MayHoldNothing) {
  const Safetensors loaded = round_trip({});
  EXPECT_TRUE(loaded.tensors.empty() && loaded.metadata.empty());
}

TEST_F(SafetensorsFile, HasTheSameBytesWhateverTheLayout) {
  const auto encode = [](const Tensor& x) { return encode_safetensors({{{"x", x}}}); };
  const Tensor x = Tensor::arange(48).reshape({2, 3, 2, 4});
  EXPECT_EQ(encode(x.contiguous(Layout::channels_last)), encode(x));
  for (const Tensor& view : {x.select(0, 1), x.slice(3, 1, 4, 2), x.expand({2, 2, 3, 2, 4})}) {
    EXPECT_EQ(encode(view), encode(Tensor::from(view.to_vector<int64_t>(), view.shape())));
  }
}

TEST_F(SafetensorsFile, IsALengthAnAlignedHeaderAndLittleEndianData) {
  const std::string bytes = encode_safetensors({{{"w", Tensor::from<int32_t>({0x64636261})}}});
  const std::string header = bytes.substr(8, bytes.size() - 12);
  EXPECT_EQ(bytes, file_with(header, "abcd"));
  EXPECT_EQ(header.size() % 8, 0U);
  EXPECT_THAT(header, AllOf(HasSubstr(R"("dtype":"I32")"), HasSubstr(R"("shape":[1])"),
                            HasSubstr(R"("data_offsets":[0,4])")));
}

TEST_F(SafetensorsFile, FromAnotherWriterMayBeUnsortedAndUnaligned) {
  const Safetensors loaded = load(file_with(
      R"({"a": {"data_offsets": [1, 3], "shape": [], "dtype": "BF16"},
          "__metadata__": {"format": "pt"},
          "\u00e9": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}  )",
      "\x07\xC0\x3F"));
  EXPECT_EQ(loaded.tensors.at("a").item(), 1.5);
  EXPECT_THAT(loaded.tensors.at("é").to_vector(), ElementsAre(7));
  EXPECT_EQ(loaded.metadata.at("format"), "pt");
}

TEST_F(SafetensorsFile, ThatIsMissingOrAFolderIsRefused) {
  for (const auto& wrong : {path, folder.path()}) {
    EXPECT_THAT(testing::error_from<InputError>([&] { load_safetensors(wrong); }),
                HasSubstr(wrong.string()));
  }
}

TEST_F(SafetensorsFile, OfAnotherFormatIsRefused) {
  expect_refused("<!DOCTYPE html><html><body>404 Not Found</body></html>");
  expect_refused("PK\x03\x04" + std::string(100, '\0'));
  expect_refused(std::string(100, '\xFF'));
  expect_refused(std::string(100, '\0'));
}

TEST_F(SafetensorsFile, CutShortAnywhereIsRefused) {
  const std::string whole = encode_safetensors(small_contents());
  for (size_t size = 0; size < whole.size(); ++size) expect_refused(whole.substr(0, size));
}

TEST_F(SafetensorsFile, WithABadHeaderIsRefused) {
  for (const char* header : {"{", "[]", "7", R"({"w":7})", R"({"w":{}})", "{\"\xFF\":{}}",
                             R"({"__metadata__":{"steps":7}})", R"({"__metadata__":[1]})"}) {
    expect_refused(file_with(header));
  }
  expect_refused(file_with(R"({"w":)" + std::string(50'000, '[') + std::string(50'000, ']') + "}"));
}

TEST_F(SafetensorsFile, WithABadTensorIsRefused) {
  EXPECT_EQ(load(file_describing(R"("U8")", "[4]", "[0,4]")).tensors.at("w").numel(), 4);
  expect_refused(file_describing(R"("F8_E5M2")", "[4]", "[0,4]"), "F8_E5M2");
  expect_refused(file_with(R"({"a\nb":{"dtype":"U\n8"}})"), R"("a\x0ab" has the type U\x0a8)");
  expect_refused(file_describing("8", "[4]", "[0,4]"));
  for (const char* shape : {"[3]", "[5]", "[-2,-2]", "[4.5]", "4", R"(["4"])",
                            "[4,1,1,1,1,1,1,1,1]", "[1099511627776]", "[4611686018427387905,4]"}) {
    expect_refused(file_describing(R"("U8")", shape, "[0,4]"));
  }
  for (const char* offsets :
       {"[1,5]", "[4,0]", "[-4,0]", "[0]", "null", "[18446744073709551614,2]"}) {
    expect_refused(file_describing(R"("U8")", "[4]", offsets));
  }
}

TEST_F(SafetensorsFile, WhoseTensorsDoNotTileTheDataIsRefused) {
  expect_refused(encode_safetensors(small_contents()) + "extra");
  expect_refused(file_with(R"({"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},
                               "b":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})",
                           "abcd"));
}

TEST_F(SafetensorsFile, WithAnyByteDamagedLoadsOrIsRefused) {
  const std::string whole = encode_safetensors(small_contents());
  std::mt19937 engine(0);
  size_t refused = 0;
  for (size_t position = 0; position < whole.size(); ++position) {
    std::string damaged = whole;
    damaged[position] = static_cast<char>(engine());
    const std::string error = testing::error_from<InputError>([&] { load(damaged); });
    if (error.find(path.string()) != std::string::npos) ++refused;
  }
  EXPECT_GT(refused, whole.size() / 2);
}

TEST_F(SafetensorsFile, ReplacesAnOlderOneWithoutTouchingItsBytes) {
  testing::write_file(path, "old");
  std::filesystem::create_hard_link(path, folder / "link");
  EXPECT_EQ(round_trip(small_contents()).tensors.size(), 2U);
  EXPECT_EQ(testing::read_file(folder / "link"), "old");
  EXPECT_EQ(files_in_folder(), 2);
}

TEST_F(SafetensorsFile, ThatCannotBeWrittenWholeLeavesTheOlderOne) {
  testing::write_file(path, "old");
  const std::string error = testing::error_from([&] {
    const FileSizeLimit limit(1000);
    save_safetensors(path, {{{"w", Tensor::zeros({1000})}}});
  });
  EXPECT_THAT(error, HasSubstr(path.string()));
  EXPECT_EQ(testing::read_file(path), "old");
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(SafetensorsFile, IsNotWrittenFromContentsThatCouldNotBeReadBack) {
  EXPECT_THAT(testing::error_from([&] { round_trip({{{"weight", Tensor()}}}); }),
              HasSubstr("weight"));
  EXPECT_THROW(round_trip({{{"__metadata__", Tensor::ones({})}}}), Error);
  EXPECT_THROW(round_trip({{{"\xFF", Tensor::ones({})}}}), Error);
  EXPECT_EQ(files_in_folder(), 0);
}

}  // namespace
}  // namespace lockstep

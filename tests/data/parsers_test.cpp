#include <string>
#include <utility>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lockstep/tensor/random.h"

#include "data/fixtures.h"
#include "data/pickles.h"
#include "formats/cifar_batch.h"
#include "formats/idx.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using namespace std::string_literals;
using ::testing::HasSubstr;
using ::testing::StartsWith;

data::Input input(const std::string& bytes) {
  return data::Input(data::open_bytes("the file", bytes));
}

data::TensorDataset to_dataset(data::Records records, const Shape& shape) {
  std::vector<data::Records> files;
  files.push_back(std::move(records));
  return data::assemble(std::move(files), shape, {});
}

data::TensorDataset parse_cifar(const std::string& bytes) {
  return to_dataset(data::parse_cifar_batch(input(bytes), data::cifar10_format), {3, 32, 32});
}

std::string error_in(const std::string& bytes) {
  return error_from<InputError>([&] { parse_cifar(bytes); });
}

std::vector<PickleStyle> pickle_styles() {
  std::vector<PickleStyle> styles{{.python = 2}, {.python = 2, .column_major = true}};
  for (const int protocol : {2, 3, 4, 5}) {
    styles.push_back({.python = 3, .protocol = protocol, .bytes_keys = true});
    styles.push_back({.python = 3,
                      .protocol = protocol,
                      .numpy_core = "numpy._core",
                      .labels_as_array = true,
                      .column_major = protocol % 2 == 1});
  }
  return styles;
}

TEST(Pickle, ReadsEveryPythonAndProtocol) {
  for (const int64_t count : {0, 1, 5}) {
    const Pictures pictures = random_cifar(count);
    for (const PickleStyle& style : pickle_styles()) {
      EXPECT_TRUE(holds(parse_cifar(cifar_pickle(pictures, style)), pictures))
          << "Python " << style.python << ", protocol " << style.protocol;
    }
  }
}

TEST(Pickle, ReadsLargeBatchesInEitherOrder) {
  const Pictures pictures = random_cifar(1100);
  EXPECT_TRUE(holds(parse_cifar(cifar_pickle(pictures)), pictures));
  EXPECT_TRUE(holds(parse_cifar(cifar_pickle(pictures, {.column_major = true})), pictures));
}

TEST(Pickle, RefusesToRunAnything) {
  EXPECT_THAT(error_in("\x80\x02"
                       "cbuiltins\nprint\nU\x02hi\x85R."),
              HasSubstr("asks to run builtins.print"));
  EXPECT_THAT(error_in("\x80\x04\x8c\x02os\x8c\x06getpid\x93)R."),
              HasSubstr("asks to run os.getpid"));
}

TEST(Pickle, NamesWhatIsMalformed) {
  const NamedFiles cases{{"protocol 6", "\x80\x06N."},
                         {"instruction 0x81 is not supported", "\x80\x02\x81"},
                         {"a value is missing", "\x80\x02N(a."},
                         {"a mark is missing", "\x80\x02]e."},
                         {"do not fit", "\x80\x02}(Nu."},
                         {"has not stored", "\x80\x02h\x07."},
                         {"call is malformed", "\x80\x02N)R."},
                         {"cut short", "\x80\x04\x8e" + std::string(8, '\xff')},
                         {"too many objects", "\x80\x02" + std::string(300'000, 'N')},
                         {"with the key \"data\"", "\x80\x02}."},
                         {"not a whole uint8 array",
                          "\x80\x02}U\x04"
                          "data]s."}};
  for (const auto& [cause, bytes] : cases) EXPECT_THAT(error_in(bytes), HasSubstr(cause));
}

TEST(Pickle, NamesLabelsThatDoNotFit) {
  Pictures pictures = random_cifar(3);
  EXPECT_THAT(error_in(cifar_pickle(pictures, {.labels_key = "fine_labels"})),
              HasSubstr("the key \"labels\""));
  pictures.labels[1] = -1;
  EXPECT_THAT(error_in(cifar_pickle(pictures)), HasSubstr("record 1 has label -1"));
  pictures.labels.pop_back();
  EXPECT_THAT(error_in(cifar_pickle(pictures)), HasSubstr("3 images but 2 labels"));
}

TEST(Pickle, SurvivesCyclesAndDeepNesting) {
  EXPECT_THAT(error_in("\x80\x02]q\x00h\x00"s + "a."), HasSubstr("not a pickled dict"));
  EXPECT_THAT(error_in("\x80\x02N" + std::string(200'000, '\x85') + "."),
              HasSubstr("not a pickled dict"));
}

/// Changes a few bytes near the ends, where the structure is, and sometimes cuts the rest off.
std::string damage(std::string bytes, Rng& rng) {
  for (int64_t changes = 1 + rng.below(3); changes > 0; --changes) {
    const int64_t position = rng.below(8) == 0
                                 ? std::ssize(bytes) - 1 - rng.below(8)
                                 : rng.below(std::min<int64_t>(std::ssize(bytes), 400));
    bytes[position] = rng.below(2) == 0 ? static_cast<char>(rng.next()) : bytes[rng.below(8)];
  }
  if (rng.below(8) == 0) bytes.resize(rng.below(std::ssize(bytes)));
  return bytes;
}

template <typename Parse>
void expect_parsed_or_rejected(const std::string& intact, const Parse& parse) {
  Rng rng(intact.size());
  int rejected = 0;
  for (int round = 0; round < 500; ++round) {
    try {
      parse(damage(intact, rng));
    } catch (const InputError& error) {
      ++rejected;
      ASSERT_THAT(error.what(), StartsWith("the file: "));
      ASSERT_EQ(std::string(error.what()).find('\n'), std::string::npos);
    }
  }
  EXPECT_GT(rejected, 0);
}

TEST(Parsers, TakeOrRejectRandomlyDamagedFiles) {
  const Pictures cifar = random_cifar(2);
  expect_parsed_or_rejected(cifar_binary(cifar), parse_cifar);
  for (const PickleStyle& style : pickle_styles()) {
    expect_parsed_or_rejected(cifar_pickle(cifar, style), parse_cifar);
  }

  const Pictures mnist = random_mnist(2);
  const auto parse_mnist = [](const std::string& images, const std::string& labels) {
    to_dataset(data::parse_idx(input(images), input(labels), 10), {1, 28, 28});
  };
  expect_parsed_or_rejected(idx_images(mnist), [&](const std::string& images) {
    parse_mnist(images, idx_labels(mnist));
  });
  expect_parsed_or_rejected(idx_labels(mnist), [&](const std::string& labels) {
    parse_mnist(idx_images(mnist), labels);
  });
}

}  // namespace
}  // namespace lockstep::testing

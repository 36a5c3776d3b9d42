#include <atomic>
#include <thread>

#include <gmock/gmock.h>
#include <tiffio.h>

#include "data/picture_builders.h"
#include "pictures/decoders.h"

namespace lockstep::testing {
namespace {

std::atomic<int> host_errors = 0;

// As a program would, before it reads its first picture.
[[maybe_unused]] const TIFFErrorHandlerExt handler_before_the_hosts =
    TIFFSetErrorHandlerExt([](thandle_t, const char*, const char*, va_list) { ++host_errors; });

TEST(TiffHandlers, EachThreadGetsItsOwnCauseAndTheHostOnlyItsOwnErrors) {
  const auto expect_cause = [](const std::string& file, const std::string& cause) {
    for (int i = 0; i < 200; ++i) {
      EXPECT_THAT([&] { data::decode_tiff(file, {}); },
                  ::testing::ThrowsMessage<data::Undecodable>(::testing::HasSubstr(cause)));
    }
  };
  std::thread other(expect_cause, "II" + packed(2, {43, 5, 0, 0, 0, 0, 0}), "offsetsize 5");
  expect_cause("II" + packed(2, {43, 8, 7, 0, 0, 0, 0}), "unused 7");
  other.join();
  EXPECT_EQ(host_errors, 0);

  ::testing::internal::CaptureStderr();
  TIFFError("host", "its own error");
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("its own error"));
  EXPECT_EQ(host_errors.exchange(0), 1);
}

}  // namespace
}  // namespace lockstep::testing

#include "pictures/tiff_stream.h"

#include <algorithm>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <mutex>

#include "lockstep/internal/check.h"

namespace lockstep::data {
namespace {

thread_local TiffStream* current_stream = nullptr;

tmsize_t read_stream(thandle_t handle, void* out, tmsize_t count) {
  auto& stream = *static_cast<TiffStream*>(handle);
  const size_t start = std::min<uint64_t>(stream.position, stream.file.size());
  const auto copied =
      static_cast<tmsize_t>(stream.file.copy(static_cast<char*>(out), count, start));
  stream.position += copied;
  if (copied < count) stream.overrun = true;
  return copied;
}

toff_t size_of_file(thandle_t handle) {
  return static_cast<TiffStream*>(handle)->file.size();
}

toff_t seek(thandle_t handle, toff_t offset, int from) {
  auto& stream = *static_cast<TiffStream*>(handle);
  if (from == SEEK_CUR) offset += stream.position;
  if (from == SEEK_END) offset += stream.file.size();
  return stream.position = offset;
}

int map_file(thandle_t handle, void** base, toff_t* size) {
  *base = const_cast<char*>(static_cast<TiffStream*>(handle)->file.data());
  *size = size_of_file(handle);
  return 1;
}

[[gnu::format(printf, 1, 0)]] void keep_error(const char* format, va_list arguments) {
  TiffStream::Message& error = current_stream->first_error;
  if (error[0] == '\0') std::vsnprintf(error.data(), error.size(), format, arguments);
}

#if TIFFLIB_VERSION >= 20221213  // Since 4.5, each file can have handlers of its own.

template <typename... Arguments>
TIFF* open_quietly(Arguments... arguments) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  internal::require(options != nullptr, "out of memory for a TIFF picture");
  const auto on_error = [](TIFF*, void*, const char*, const char* format, va_list values) {
    keep_error(format, values);
    return 1;
  };
  const auto on_warning = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, nullptr);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, nullptr);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), TiffStream::largest_buffer);
  return TIFFClientOpenExt(arguments..., options.get());
}

#else

/// Goes in front of one of the process's handlers, which still gets all that is not about our file.
template <auto SetHandler, bool KeepsErrors, typename... Client>
void intercept() {
  static std::atomic<void (*)(Client..., const char*, const char*, va_list)> previous;
  previous = SetHandler([](Client... client, const char* part, const char* format, va_list values) {
    if (current_stream == nullptr) {
      if (const auto handler = previous.load()) handler(client..., part, format, values);
    } else if (KeepsErrors) {
      keep_error(format, values);
    }
  });
}

template <typename... Arguments>
TIFF* open_quietly(Arguments... arguments) {
  static std::once_flag once;
  std::call_once(once, [] {
    intercept<TIFFSetErrorHandler, false>();
    intercept<TIFFSetWarningHandler, false>();
    intercept<TIFFSetErrorHandlerExt, true, thandle_t>();
    intercept<TIFFSetWarningHandlerExt, false, thandle_t>();
  });
  return TIFFClientOpen(arguments...);
}

#endif

}  // namespace

TiffStream::TiffStream(std::string_view bytes) : file(bytes) {
  current_stream = this;
}

TiffStream::~TiffStream() {
  current_stream = nullptr;
}

TiffStream::Handle TiffStream::open(bool mapped) {
  position = 0;
  const auto no_write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto no_close = [](thandle_t) { return 0; };
  const auto no_unmap = [](thandle_t, void*, toff_t) {};
  return {open_quietly("picture", mapped ? "r" : "rm", this, read_stream, no_write, seek, no_close,
                       size_of_file, map_file, no_unmap),
          TIFFClose};
}

void TiffStream::refuse() const {
  if (overrun) refuse_cut_short();
  throw Undecodable(fmt::format("bad or unsupported TIFF data: {}", first_error.data()));
}

}  // namespace lockstep::data

#pragma once

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lockstep::data {

/// A stream of bytes.
struct Source {
  /// What error messages call it.
  std::string name{};
  /// Fills the start of the buffer and returns how much. Zero means the end.
  std::function<size_t(std::span<char>)> read{};
  /// If it is known without reading.
  std::optional<uint64_t> size{};
};

/// The file's contents, unpacked if they are gzipped, whatever its name says.
Source open_file(const std::filesystem::path& path);
/// `bytes` must outlive the reading.
Source open_bytes(std::string name, std::string_view bytes);

/// Holds as much of a source as a parser has asked for. Its memory grows with the bytes that
/// really arrive, so a header cannot cause an allocation by claiming a size.
class Input {
 public:
  explicit Input(Source source) : source_(std::move(source)) {}

  const std::string& name() const { return source_.name; }
  std::optional<uint64_t> known_size() const { return source_.size; }

  /// The first `count` bytes, or all if there are fewer. Reading further invalidates them.
  std::string_view first(size_t count);
  std::span<char> all();

  /// Gives the memory before `end` back to the system. Those bytes must not be used again.
  void discard_before(const char* end);

 private:
  struct Free {
    void operator()(char* bytes) const { std::free(bytes); }
  };

  void grow(size_t capacity);

  Source source_;
  // Not a vector: realloc grows a large block without copying or touching it.
  std::unique_ptr<char, Free> bytes_;
  size_t capacity_ = 0;
  size_t size_ = 0;
  size_t discarded_ = 0;
  bool ended_ = false;
};

/// Rejects what a failed download leaves in place of binary data: nothing, or a message.
void reject_failed_download(Input& input);

/// The start of `text` with all but plain ASCII replaced, fit to quote in a one-line message.
std::string printable(std::string_view text);

}  // namespace lockstep::data

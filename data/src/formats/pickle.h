#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::data {

/// The few Python callables that a pickle of NumPy arrays names. None is ever run.
enum class Callable { none, reconstruct, from_buffer, ndarray, dtype, scalar, encode, bytes };

/// A Python object, as a description.
struct PickleValue {
  enum class Kind {
    other,     ///< None, or a float.
    integer,   ///< A bool too.
    text,      ///< In `bytes`, as UTF-8.
    bytes,     ///< Python 2's str too.
    sequence,  ///< A list or a tuple, in `items`.
    dict,      ///< `items` holds keys and values in turn.
    callable,
    call,  ///< What `callable` would return for the arguments `items`, given `state` afterwards.
  };

  /// The value of a dict's str or bytes key, or null.
  const PickleValue* find(std::string_view key) const;

  Kind kind = Kind::other;
  Callable callable = Callable::none;
  int64_t integer = 0;
  std::string_view bytes{};
  std::vector<PickleValue*> items{};
  const PickleValue* state = nullptr;
};

/// A pickle of protocol 2 to 5, read as data. Its strings point into the parsed bytes.
class Pickle {
 public:
  static bool starts(std::string_view bytes) { return bytes.starts_with('\x80'); }

  /// Decodes some strings in place. `name` is for error messages.
  Pickle(const std::string& name, std::span<char> bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }

 private:
  // The values do not own each other, so neither cycles nor deep nesting do any harm.
  std::deque<PickleValue> values_;
  const PickleValue* root_;
};

}  // namespace lockstep::data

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
    other,     ///< None, a float, a set, or an integer of more than 64 bits.
    integer,   ///< A bool too.
    text,      ///< In `bytes`, as UTF-8.
    bytes,     ///< Python 2's str too.
    sequence,  ///< A list or a tuple, in `items`.
    dict,      ///< `items` holds keys and values in turn.
    callable,
    call,  ///< What `callable` would return for the arguments `items`, given `state` afterwards.
    persistent,  ///< Something that is stored outside the pickle. `items` describes it.
  };

  /// The value of a dict's str or bytes key, or null.
  const PickleValue* find(std::string_view key) const;
  /// Of a callable, or of the one that a call names, such as "numpy.dtype". Otherwise empty.
  std::string name() const;

  Kind kind = Kind::other;
  Callable callable = Callable::none;
  int64_t integer = 0;
  std::string_view bytes{};
  std::vector<PickleValue*> items{};
  const PickleValue* state = nullptr;
  const PickleValue* function = nullptr;  ///< Of a call. A callable's `items` are its two names.
};

/// A pickle of protocol 2 to 5, read as data. Its strings point into the parsed bytes.
class Pickle {
 public:
  enum class Holds {
    arrays,       ///< Any callable that NumPy's arrays do not need is refused.
    any_objects,  ///< They are described like all else. Nothing is looked up, or run.
  };

  static bool starts(std::string_view bytes) { return bytes.starts_with('\x80'); }

  /// Decodes some strings in place. `name` is for error messages.
  Pickle(const std::string& name, std::span<char> bytes, Holds holds = Holds::arrays);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }
  /// How many of the bytes it took.
  size_t size() const { return size_; }

 private:
  // The values do not own each other, so neither cycles nor deep nesting do any harm.
  std::deque<PickleValue> values_;
  const PickleValue* root_;
  size_t size_;
};

}  // namespace lockstep::data

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::testing {

/// A parser of ours, to be fed any bytes.
struct FuzzTarget {
  /// Whether the parser takes the bytes. It may refuse them with a one-line InputError. Any other
  /// exception, and a result that makes no sense, is thrown on.
  bool takes(std::string_view bytes) const;

  std::string_view name;
  void (*parse)(std::string_view bytes);
  /// Small inputs that it takes.
  std::vector<std::string> (*seeds)();
};

std::span<const FuzzTarget> fuzz_targets();

}  // namespace lockstep::testing

#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lockstep/tensor/tensor.h"

struct evp_md_ctx_st;

namespace lockstep::internal {

/// A hash of bytes that come in pieces.
class Digest {
 public:
  enum class Kind { md5, sha256 };

  explicit Digest(Kind kind = Kind::sha256);

  Digest& add(std::string_view bytes);
  /// The elements of a tensor on any device, in `layout` if it has four dimensions.
  Digest& add_elements(const Tensor& tensor, Layout layout = Layout::row_major);
  /// In lower-case hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace lockstep::internal

#include "lockstep/internal/digest.h"

#include <array>

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

namespace lockstep::internal {

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* method = kind == Kind::md5 ? EVP_md5() : EVP_sha256();
  require(context_ && EVP_DigestInit_ex(context_.get(), method, nullptr) == 1,
          "cannot take a checksum: this system's OpenSSL does not offer {}",
          kind == Kind::md5 ? "MD5" : "SHA-256");
}

Digest& Digest::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

Digest& Digest::add_elements(const Tensor& tensor, Layout layout) {
  const Tensor plain =
      tensor.to(Device::cpu()).contiguous(tensor.ndim() == 4 ? layout : Layout::row_major);
  return add({reinterpret_cast<const char*>(TensorAccess::bytes(plain)), plain.nbytes()});
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &length);
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + length, ""));
}

}  // namespace lockstep::internal

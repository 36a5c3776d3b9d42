#include "download/md5.h"

#include <array>
#include <fstream>
#include <vector>

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include "lockstep/internal/check.h"

namespace lockstep::data {

Md5::Md5() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  internal::require(context_ && EVP_DigestInit_ex(context_.get(), EVP_md5(), nullptr) == 1,
                    "cannot check downloads: this system's OpenSSL does not offer MD5");
}

void Md5::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Md5::finish() {
  std::array<unsigned char, 16> digest{};
  EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

bool has_md5(const std::filesystem::path& path, std::string_view md5) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return false;
  Md5 sum;
  std::vector<char> block(size_t{1} << 20);
  while (file) {
    file.read(block.data(), std::ssize(block));
    sum.add({block.data(), static_cast<size_t>(file.gcount())});
  }
  return sum.finish() == md5;
}

}  // namespace lockstep::data

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace lockstep::data {

class Md5 {
 public:
  Md5();

  void add(std::string_view bytes);
  /// In lower-case hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// False also if the file cannot be read.
bool has_md5(const std::filesystem::path& path, std::string_view md5);

}  // namespace lockstep::data

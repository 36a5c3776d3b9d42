// Kernels have internal linkage, so dladdr cannot name them. The program's symbol table can.

#include "kernel_names.h"

#include <cstdlib>
#include <cstring>
#include <memory>
#include <regex>

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>

#include "lockstep/internal/check.h"

#include "support/temp_folder.h"

namespace lockstep::testing {
namespace {

template <typename T>
T record_at(const std::string& file, size_t offset, size_t index = 0) {
  T record;
  std::memcpy(&record, &file.at(offset + index * sizeof record), sizeof record);
  return record;
}

std::string short_name(const char* symbol) {
  const std::unique_ptr<char, void (*)(void*)> full(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  static const std::regex clutter(R"(^void |\(anonymous namespace\)::|\w+::|__nv_|__)");
  std::string name = std::regex_replace(full ? full.get() : symbol, clutter, "");
  int depth = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '<') ++depth;
    if (name[i] == '>') --depth;
    if (name[i] == '(' && depth == 0) return name.substr(0, i);
  }
  return name;
}

}  // namespace

std::map<const void*, std::string> kernel_names(const std::set<const void*>& kernels) {
  link_map* program = nullptr;
  dlinfo(dlopen(nullptr, RTLD_LAZY), RTLD_DI_LINKMAP, static_cast<void*>(&program));
  const std::string file = read_file("/proc/self/exe");
  const auto header = record_at<Elf64_Ehdr>(file, 0);

  std::map<const void*, std::string> names;
  for (size_t section = 0; section < header.e_shnum; ++section) {
    const auto table = record_at<Elf64_Shdr>(file, header.e_shoff, section);
    if (table.sh_type != SHT_SYMTAB) continue;
    const auto strings = record_at<Elf64_Shdr>(file, header.e_shoff, table.sh_link);
    for (size_t i = 0; i < table.sh_size / sizeof(Elf64_Sym); ++i) {
      const auto symbol = record_at<Elf64_Sym>(file, table.sh_offset, i);
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const auto* address = reinterpret_cast<const void*>(program->l_addr + symbol.st_value);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && kernels.contains(address))
        names[address] = short_name(&file.at(strings.sh_offset + symbol.st_name));
    }
  }
  internal::require(names.size() == kernels.size(),
                    "cannot name the kernels: the program was stripped of its symbols");
  return names;
}

}  // namespace lockstep::testing

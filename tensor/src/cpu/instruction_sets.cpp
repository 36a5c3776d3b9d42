#include <atomic>
#include <cstdlib>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"

#include "cpu/simd/kernels.h"

namespace lockstep::cpu {
namespace {

struct InstructionSet {
  std::string name;
  const Kernels* kernels;
};

const std::vector<InstructionSet>& supported() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f")) found.push_back({"avx512", &avx512::table});
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      found.push_back({"avx2", &avx2::table});
    }
#elif defined(__aarch64__)
    found.push_back({"neon", &neon::table});
#endif
    found.push_back({"portable", &portable::table});
    return found;
  }();
  return sets;
}

const InstructionSet* find_set(const std::string& name, const char* source) {
  std::string names;
  for (const InstructionSet& set : supported()) {
    if (set.name == name) return &set;
    names += (names.empty() ? "" : ", ") + set.name;
  }
  internal::reject("{}: this machine has no instruction set \"{}\"; it has {}", source, name,
                   names);
}

std::atomic<const InstructionSet*> chosen = nullptr;

const InstructionSet& current() {
  if (chosen == nullptr) {
    const char* name = std::getenv("LOCKSTEP_CPU_ISA");
    const bool is_named = name != nullptr && *name != '\0';
    chosen = is_named ? find_set(name, "LOCKSTEP_CPU_ISA") : &supported().front();
  }
  return *chosen;
}

}  // namespace

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : supported()) names.push_back(set.name);
  return names;
}

std::string instruction_set() {
  return current().name;
}

void set_instruction_set(const std::string& name) {
  chosen = find_set(name, "set_instruction_set");
}

const Kernels& kernels() {
  return *current().kernels;
}

}  // namespace lockstep::cpu

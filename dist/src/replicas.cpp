#include <algorithm>
#include <string>

#include "lockstep/dist/ddp.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"

namespace lockstep::dist {

void check_replicas(const nn::Module& module, ProcessGroup& group) {
  if (group.size() == 1) return;
  constexpr size_t hash_length = 16;
  const std::vector<nn::NamedVariable> parameters = module.named_parameters();
  std::string own;
  for (const auto& [name, parameter] : parameters) {
    lockstep::internal::Digest digest;
    own += digest.add_elements(parameter.value(), Layout::channels_last)
               .finish()
               .substr(0, hash_length);
  }

  const std::vector<std::string> all = all_gather_strings(group, own);
  // Whoever differs from most of the others is the likeliest to be at fault.
  const auto usual = std::ranges::max_element(
      all, {}, [&](const std::string& hashes) { return std::ranges::count(all, hashes); });
  const auto odd = std::ranges::find_if(all, [&](const auto& hashes) { return hashes != *usual; });
  if (odd == all.end()) return;
  const size_t index = (std::ranges::mismatch(*usual, *odd).in1 - usual->begin()) / hash_length;
  lockstep::internal::fail(
      "the replicas have drifted apart: {} on rank {} differs from that on rank {}",
      index < parameters.size() ? parameters[index].name : "the list of parameters",
      odd - all.begin(), usual - all.begin());
}

}  // namespace lockstep::dist

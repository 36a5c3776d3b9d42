#pragma once

#include <map>
#include <set>
#include <string>

namespace lockstep::testing {

/// The names of functions of this program, with their template arguments but without namespaces.
/// Throws if the program was stripped of its symbols.
std::map<const void*, std::string> kernel_names(const std::set<const void*>& kernels);

}  // namespace lockstep::testing

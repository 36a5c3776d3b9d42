#pragma once

#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "lockstep/dist/process_group.h"

namespace lockstep::dist::internal {

/// The records of all ranks, rank 0's first.
template <typename Record>
  requires std::is_trivially_copyable_v<Record>
std::vector<Record> gather_records(ProcessGroup& group, const std::vector<Record>& local) {
  const auto* first = reinterpret_cast<const char*>(local.data());
  std::string bytes;
  for (const std::string& part :
       all_gather_strings(group, std::string(first, first + local.size() * sizeof(Record)))) {
    bytes += part;
  }
  std::vector<Record> records(bytes.size() / sizeof(Record));
  if (!records.empty()) std::memcpy(records.data(), bytes.data(), records.size() * sizeof(Record));
  return records;
}

}  // namespace lockstep::dist::internal

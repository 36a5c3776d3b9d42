#pragma once

// What the stand-in remembers of the descriptors that pass through it to the real cuDNN.

#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <cudnn_graph.h>

#include "convolution.h"

namespace lockstep::stand_in {

/// The one convolution of a graph. Its arrays have no data yet.
struct Operation {
  Convolution convolution;
  std::array<int64_t, 3> ids;         ///< Of x, w and y.
  std::array<int64_t, 3> alignments;  ///< Likewise.
};

struct Record {
  cudnnBackendDescriptorType_t type = {};
  bool finalized = false;
  std::map<cudnnBackendAttributeName_t, std::vector<std::byte>> attributes;
  /// The descriptors that were set as attributes. They may be destroyed before this one is.
  std::map<cudnnBackendAttributeName_t, std::shared_ptr<const Record>> parts;

  // These pass from the operation to the graph, the heuristics, the configuration and the plan.
  std::shared_ptr<const Operation> operation;
  std::optional<int> gpu;

  // Of a plan.
  uint64_t plan_id = 0;
  ExecutedPlan plan;

  /// Empty if the attribute was never set.
  template <typename T>
  std::vector<T> values(cudnnBackendAttributeName_t name) const {
    const auto found = attributes.find(name);
    if (found == attributes.end()) return {};
    std::vector<T> result(found->second.size() / sizeof(T));
    std::memcpy(static_cast<void*>(result.data()), found->second.data(), result.size() * sizeof(T));
    return result;
  }

  template <typename T>
  T value_or(cudnnBackendAttributeName_t name, T otherwise) const {
    const std::vector<T> all = values<T>(name);
    return all.empty() ? otherwise : all.front();
  }
};

/// Null unless the record is that of a convolution operation. Checks what the real library does
/// not.
std::shared_ptr<const Operation> operation_of(const Record& record);

/// Checks a variant pack against a plan, and queues or captures the convolution.
cudnnStatus_t execute(const Record& plan, const Record& variant_pack, cudaStream_t stream);

}  // namespace lockstep::stand_in

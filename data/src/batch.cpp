#include "lockstep/data/batch.h"

#include "lockstep/internal/check.h"

#include "named_tensors.h"

namespace lockstep::data {

int64_t Batch::size() const {
  if (labels.defined()) return labels.size(0);
  if (images.defined()) return images.size(0);
  return tensors.empty() ? std::ssize(indices) : tensors.begin()->second.size(0);
}

const Tensor& Batch::at(const std::string& name) const {
  const auto found = tensors.find(name);
  if (found == tensors.end()) {
    internal::fail("the batch has no tensor {}; it has {}", quote_name(name),
                   describe_names(tensors));
  }
  return found->second;
}

}  // namespace lockstep::data

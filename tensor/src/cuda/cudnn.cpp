#include "cuda/cudnn.h"

#include <algorithm>
#include <array>

#include "lockstep/internal/check.h"

namespace lockstep::cuda {

std::string describe(cudnnStatus_t status) {
  std::array<char, 256> detail{};
  cudnn().get_last_error_string(detail.data(), detail.size() - 1);
  std::ranges::replace(detail, '\n', ' ');
  return fmt::format("{}{}{}", cudnn().get_error_string(status), detail[0] == 0 ? "" : ": ",
                     detail.data());
}

void check_cudnn(cudnnStatus_t status, std::string_view action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  internal::fail("cuDNN failed while {}: {}", action, describe(status));
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  check_cudnn(cudnn().create_descriptor(type, &made), "making a descriptor");
  handle_ = {made, cudnn().destroy_descriptor};
}

const Descriptor& Descriptor::finalize() const {
  check_cudnn(try_to_finalize(), "checking a convolution");
  return *this;
}

std::vector<Descriptor> Descriptor::descriptors(Name name, cudnnBackendDescriptorType_t type,
                                                int64_t most) const {
  // cuDNN fills in descriptors that the caller has made.
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles(most);
  for (auto& handle : handles) handle = found.emplace_back(type).handle();
  if (most == 0) return found;
  found.erase(found.begin() + read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most,
                                   static_cast<void*>(handles.data())),
              found.end());
  return found;
}

int64_t Descriptor::count_descriptors(Name name) const {
  int64_t count = 0;
  const cudnnStatus_t status =
      cudnn().get_attribute(handle(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr);
  return status == CUDNN_STATUS_SUCCESS ? count : 0;
}

int64_t Descriptor::read(Name name, Type type, int64_t most, void* values) const {
  int64_t count = 0;
  check_cudnn(cudnn().get_attribute(handle(), name, type, most, &count, values),
              "planning a convolution");
  return std::min(count, most);
}

}  // namespace lockstep::cuda

#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <cudnn_graph.h>

#include "lockstep/internal/cuda/library.h"

namespace lockstep::cuda {

/// Every function of cuDNN that Lockstep calls.
struct Cudnn {
  static Symbol find(const char* name) { return {"libcudnn.so.9", name}; }

  decltype(&cudnnGetVersion) get_version = find("cudnnGetVersion");
  decltype(&cudnnGetErrorString) get_error_string = find("cudnnGetErrorString");
  decltype(&cudnnGetLastErrorString) get_last_error_string = find("cudnnGetLastErrorString");
  decltype(&cudnnCreate) create = find("cudnnCreate");
  decltype(&cudnnSetStream) set_stream = find("cudnnSetStream");
  decltype(&cudnnBackendCreateDescriptor) create_descriptor = find("cudnnBackendCreateDescriptor");
  decltype(&cudnnBackendDestroyDescriptor) destroy_descriptor =
      find("cudnnBackendDestroyDescriptor");
  decltype(&cudnnBackendSetAttribute) set_attribute = find("cudnnBackendSetAttribute");
  decltype(&cudnnBackendGetAttribute) get_attribute = find("cudnnBackendGetAttribute");
  decltype(&cudnnBackendFinalize) finalize = find("cudnnBackendFinalize");
  decltype(&cudnnBackendExecute) execute = find("cudnnBackendExecute");
};

inline const Cudnn& cudnn() {
  static const Cudnn functions;
  return functions;
}

/// The status, with cuDNN's own explanation if it has one.
std::string describe(cudnnStatus_t status);
void check_cudnn(cudnnStatus_t status, std::string_view action);

/// An object of cuDNN's graph API: its attributes are set, it is finalised, and then it is read.
/// Copies refer to the same object.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

  template <typename T>
  Descriptor& set(Name name, Type type, std::initializer_list<T> values) {
    check_cudnn(cudnn().set_attribute(handle(), name, type, std::ssize(values),
                                      static_cast<const void*>(values.begin())),
                "describing a convolution");
    return *this;
  }
  Descriptor& set(Name name, std::initializer_list<int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& set(Name name, const Descriptor& value) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {value.handle()});
  }

  cudnnStatus_t try_to_finalize() const { return cudnn().finalize(handle()); }
  const Descriptor& finalize() const;

  /// At most `most` plain values.
  template <typename T>
  std::vector<T> values(Name name, Type type, int64_t most) const {
    std::vector<T> found(most);
    found.resize(read(name, type, most, found.data()));
    return found;
  }
  /// At most `most` descriptors of `type`.
  std::vector<Descriptor> descriptors(Name name, cudnnBackendDescriptorType_t type,
                                      int64_t most) const;
  int64_t count_descriptors(Name name) const;

 private:
  int64_t read(Name name, Type type, int64_t most, void* values) const;

  std::shared_ptr<void> handle_;
};

}  // namespace lockstep::cuda

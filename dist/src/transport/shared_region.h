#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "lockstep/internal/files.h"

namespace lockstep::dist::internal {

/// Zeroed memory that several processes of one user map. It has no name in any file system, so it
/// ends with its last process, however that ends.
class SharedRegion {
 public:
  /// How another process finds it, while its maker lives.
  struct Address {
    int32_t process = 0;
    int32_t descriptor = 0;
    uint64_t random_name = 0;
  };

  // Both give null where the system does not allow it, as between containers.
  static std::unique_ptr<SharedRegion> create(size_t bytes);
  static std::unique_ptr<SharedRegion> open(const Address& address, size_t bytes);

  SharedRegion(const SharedRegion&) = delete;
  SharedRegion& operator=(const SharedRegion&) = delete;
  ~SharedRegion();

  const Address& address() const { return address_; }
  std::byte* data() const { return data_; }

 private:
  SharedRegion() = default;
  static std::unique_ptr<SharedRegion> map(lockstep::internal::FileDescriptor file,
                                           const Address& address, size_t bytes);

  lockstep::internal::FileDescriptor file_;
  Address address_;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace lockstep::dist::internal

#include "transport/shared_region.h"

#include <filesystem>
#include <random>
#include <string>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace lockstep::dist::internal {

using lockstep::internal::FileDescriptor;

namespace {

std::string name_of(const SharedRegion::Address& address) {
  return fmt::format("lockstep-{:016x}", address.random_name);
}

/// `ulimit -f` counts for memory files too, and going past it is a fatal signal.
bool fits_file_size_limit(size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

}  // namespace

std::unique_ptr<SharedRegion> SharedRegion::create(size_t bytes) {
  if (!fits_file_size_limit(bytes)) return nullptr;
  std::random_device entropy;
  Address address{.process = getpid(), .random_name = uint64_t{entropy()} << 32 | entropy()};
  FileDescriptor file(memfd_create(name_of(address).c_str(), MFD_CLOEXEC));
  if (!file.is_open() || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) return nullptr;
  address.descriptor = file.get();
  return map(std::move(file), address, bytes);
}

std::unique_ptr<SharedRegion> SharedRegion::open(const Address& address, size_t bytes) {
  const std::string link = fmt::format("/proc/{}/fd/{}", address.process, address.descriptor);
  // In another container these numbers mean some other file.
  std::error_code unreadable;
  const std::string target = std::filesystem::read_symlink(link, unreadable);
  if (!target.starts_with("/memfd:" + name_of(address))) return nullptr;
  return map(FileDescriptor(::open(link.c_str(), O_RDWR | O_CLOEXEC)), address, bytes);
}

std::unique_ptr<SharedRegion> SharedRegion::map(FileDescriptor file, const Address& address,
                                                size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) return nullptr;
  std::unique_ptr<SharedRegion> region(new SharedRegion);
  region->file_ = std::move(file);
  region->address_ = address;
  region->data_ = static_cast<std::byte*>(data);
  region->bytes_ = bytes;
  return region;
}

SharedRegion::~SharedRegion() {
  munmap(data_, bytes_);
}

}  // namespace lockstep::dist::internal

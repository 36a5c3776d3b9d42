#include "nccl_fabric.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>

#include <sys/shm.h>

#include "machine.h"

namespace lockstep::stand_in {
namespace {

/// The tag fills the id with bytes that are not text, so that a copy as a C string is noticed.
ncclUniqueId id_of(int segment) {
  ncclUniqueId id;
  for (int i = 0; i < NCCL_UNIQUE_ID_BYTES; ++i) id.internal[i] = static_cast<char>(i % 16 * 17);
  std::memcpy(id.internal, &segment, sizeof segment);
  return id;
}

std::shared_ptr<Fabric> attach(int segment) {
  void* memory = shmat(segment, nullptr, 0);
  if (reinterpret_cast<intptr_t>(memory) == -1) return nullptr;
  return {static_cast<Fabric*>(memory), shmdt};
}

/// Keeps each fabric that this process made alive until one of its own ranks attaches.
using Unclaimed = std::map<int, std::shared_ptr<Fabric>>;

}  // namespace

size_t Pipe::write(std::span<const std::byte> bytes) {
  const size_t start = written_ % ring_.size();
  const size_t room = ring_.size() - (written_ - read_);
  const size_t count = std::min({bytes.size(), room, ring_.size() - start});
  std::copy_n(bytes.begin(), count, &ring_[start]);
  written_ += count;
  return count;
}

size_t Pipe::read(std::span<std::byte> bytes) {
  const size_t start = read_ % ring_.size();
  const size_t count = std::min({bytes.size(), written_ - read_, ring_.size() - start});
  std::copy_n(&ring_[start], count, bytes.begin());
  read_ += count;
  return count;
}

bool Member::lost() const {
  if (state == State::aborted) return true;
  // kill() would take a zombie for a living process, but a zombie has no pages.
  std::FILE* file = std::fopen(("/proc/" + std::to_string(process) + "/statm").c_str(), "re");
  if (!file) return true;
  const int first_digit = std::fgetc(file);
  std::fclose(file);
  return first_digit == '0' || first_digit == EOF;
}

ncclUniqueId create_fabric() {
  const int segment = shmget(IPC_PRIVATE, sizeof(Fabric), IPC_CREAT | SHM_NORESERVE | 0600);
  if (segment < 0) violation("cannot make shared memory for NCCL: %s", std::strerror(errno));
  immortal<Unclaimed>()[segment] = attach(segment);
  shmctl(segment, IPC_RMID, nullptr);  // Linux still lets others attach.
  return id_of(segment);
}

std::shared_ptr<Fabric> attach_fabric(const ncclUniqueId& id) {
  int segment = 0;
  std::memcpy(&segment, id.internal, sizeof segment);
  if (std::memcmp(id_of(segment).internal, id.internal, sizeof id.internal) != 0) {
    violation("an NCCL id is not the 128 bytes that ncclGetUniqueId made");
  }
  std::shared_ptr<Fabric> fabric = attach(segment);
  immortal<Unclaimed>().erase(segment);
  return fabric;
}

}  // namespace lockstep::stand_in

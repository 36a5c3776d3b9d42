#include "ops/device.h"

namespace lockstep::testing {

Device device() {
  return Device::cuda(0);
}

void with_each_kernel_set(const std::function<void()>& check) {
  check();
}

}  // namespace lockstep::testing

#include <string>

#include <gtest/gtest.h>

#include "lockstep/tensor/cpu.h"

#include "ops/device.h"

namespace lockstep::testing {

Device device() {
  return Device::cpu();
}

void with_each_kernel_set(const std::function<void()>& check) {
  const std::string original = cpu::instruction_set();
  for (const std::string& name : cpu::supported_instruction_sets()) {
    SCOPED_TRACE("instruction set " + name);
    cpu::set_instruction_set(name);
    check();
  }
  cpu::set_instruction_set(original);
}

}  // namespace lockstep::testing

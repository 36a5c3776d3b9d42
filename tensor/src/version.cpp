#include "lockstep/tensor/version.h"

namespace lockstep {

std::string version() {
  return LOCKSTEP_VERSION;
}

int arithmetic_version() {
  return 1;
}

}  // namespace lockstep

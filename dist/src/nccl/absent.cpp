#include "nccl/nccl_group.h"

// All there is of NCCL in a build without CUDA.
namespace lockstep::dist::internal {

std::string why_no_nccl() {
  return "this build has no CUDA backend";
}

std::unique_ptr<ProcessGroup> make_nccl_group(std::unique_ptr<ProcessGroup> /*host*/,
                                              ControlPlane& /*control_plane*/,
                                              Seconds /*timeout*/) {
  throw InputError(why_no_nccl());
}

}  // namespace lockstep::dist::internal

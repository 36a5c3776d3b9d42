#pragma once

#include "lockstep/dist/process_group.h"
#include "lockstep/nn/module.h"

namespace lockstep::dist {

/// Makes every BatchNorm2d in `module` a SyncBatchNorm: in training, it normalises by the moments
/// of all ranks' samples together. Its forward and backward passes become collectives, so all ranks
/// must run the same ones in each step, and under SyncMode::overlap use the same parameters too.
/// The group must outlive the module's use.
void convert_sync_batch_norm(nn::Module& module, ProcessGroup& group);

}  // namespace lockstep::dist

#pragma once

#include <cudnn_graph.h>

#include "stand_in/control.h"

namespace lockstep::stand_in {

/// The functions of the real cuDNN that work without a GPU.
struct RealCudnn {
  decltype(&cudnnGetVersion) get_version;
  decltype(&cudnnGetErrorString) get_error_string;
  decltype(&cudnnGetLastErrorString) get_last_error_string;
  decltype(&cudnnBackendCreateDescriptor) create;
  decltype(&cudnnBackendDestroyDescriptor) destroy;
  decltype(&cudnnBackendSetAttribute) set;
  decltype(&cudnnBackendGetAttribute) get;
  decltype(&cudnnBackendFinalize) finalize;
};

const RealCudnn& real_cudnn();

/// Tells the real library to plan for `gpu`, which a handle would otherwise do. `attribute` is the
/// descriptor's DEVICEPROP.
cudnnStatus_t describe_gpu(cudnnBackendDescriptor_t descriptor,
                           cudnnBackendAttributeName_t attribute, int gpu);

/// Copies the notes on the engine of an engine configuration into `plan`.
void read_engine_notes(cudnnBackendDescriptor_t configuration, ExecutedPlan& plan);

}  // namespace lockstep::stand_in

#include "cudnn_real.h"

#include <algorithm>
#include <map>
#include <string>

#include "gpus.h"
#include "libraries.h"
#include "machine.h"

namespace lockstep::stand_in {
namespace {

template <typename Pointer>
void load(Pointer& function, const char* name) {
  function = reinterpret_cast<Pointer>(real_function("libcudnn.so.9", name));
}

void expect_success(cudnnStatus_t status, const char* task) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  violation("the real cuDNN cannot %s: %s", task, real_cudnn().get_error_string(status));
}

/// The keys are undocumented. The values that do not vary here are roughly those of an H100.
std::string json_of(const GpuModel& model) {
  return R"({"deviceVer":)" + std::to_string(model.architecture) + R"(,"multiProcessorCount":)" +
         std::to_string(model.multiprocessors) + R"(,"maxSharedMemoryPerBlockOptin":)" +
         std::to_string(model.opt_in_shared_bytes) +
         R"(,"maxGridSize":[2147483647,65535,65535],"maxBlockSize":[1024,1024,64],
         "regsPerBlock":65536,"warpSize":32,"maxSharedMemoryPerBlock":49152,
         "reservedSharedMemoryPerBlock":1024,"maxRegistersPerSM":65536,"maxCtasPerSM":32,
         "maxThreadsPerBlock":1024,"maxThreadsPerSM":2048,"pciDeviceId":0,"isTccDriver":0,
         "supportCoopLaunch":1,"smClockRateKHz":1980000,"memClockRateKHz":2619000,
         "l2CacheSize":52428800,"deviceName":"stand-in","cudaDeviceId":0,"totalGlobalMem":85520809984,
         "driverVer":)" +
         std::to_string(CUDART_VERSION) + "}";
}

cudnnBackendDescriptor_t properties_of(const GpuModel& model) {
  auto& properties = immortal<std::map<int, cudnnBackendDescriptor_t>>()[model.architecture];
  if (properties) return properties;
  const RealCudnn& real = real_cudnn();
  const std::string json = json_of(model);
  const char* task = "describe a GPU";
  expect_success(real.create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &properties), task);
  expect_success(real.set(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                          std::ssize(json) + 1, json.c_str()),
                 task);
  expect_success(real.finalize(properties), task);
  return properties;
}

template <typename Note>
bool has_note(cudnnBackendDescriptor_t engine, cudnnBackendAttributeName_t name,
              cudnnBackendAttributeType_t type, Note note) {
  std::array<Note, 32> notes{};
  int64_t count = 0;
  expect_success(real_cudnn().get(engine, name, type, notes.size(), &count, notes.data()),
                 "give an engine's notes");
  return std::count(notes.begin(), notes.begin() + count, note) != 0;
}

}  // namespace

const RealCudnn& real_cudnn() {
  static const RealCudnn functions = [] {
    RealCudnn real{};
    load(real.get_version, "cudnnGetVersion");
    load(real.get_error_string, "cudnnGetErrorString");
    load(real.get_last_error_string, "cudnnGetLastErrorString");
    load(real.create, "cudnnBackendCreateDescriptor");
    load(real.destroy, "cudnnBackendDestroyDescriptor");
    load(real.set, "cudnnBackendSetAttribute");
    load(real.get, "cudnnBackendGetAttribute");
    load(real.finalize, "cudnnBackendFinalize");
    return real;
  }();
  return functions;
}

cudnnStatus_t describe_gpu(cudnnBackendDescriptor_t descriptor,
                           cudnnBackendAttributeName_t attribute, int gpu) {
  cudnnBackendDescriptor_t properties = properties_of(model_of(gpu));
  return real_cudnn().set(descriptor, attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                          static_cast<const void*>(&properties));
}

void read_engine_notes(cudnnBackendDescriptor_t configuration, ExecutedPlan& plan) {
  const RealCudnn& real = real_cudnn();
  cudnnBackendDescriptor_t engine = nullptr;
  int64_t count = 0;
  expect_success(real.create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine), "make an engine");
  expect_success(real.get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                          1, &count, static_cast<void*>(&engine)),
                 "give a configuration's engine");
  const auto noted = [&](cudnnBackendNumericalNote_t note) {
    return has_note(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, note);
  };
  plan.tensor_core = noted(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  plan.down_converts_inputs = noted(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
  plan.reduced_precision_reduction = noted(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
  plan.nondeterministic = noted(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  plan.runtime_compilation =
      has_note(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
               CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  real.destroy(engine);
}

}  // namespace lockstep::stand_in

// cuDNN's entry points. The real library checks the descriptors and makes the plans. The stand-in
// keeps the handles and the execution to itself, since those need a GPU.

#include <list>

#include "capture.h"
#include "cudnn_real.h"
#include "cudnn_records.h"
#include "gpus.h"
#include "libraries.h"
#include "machine.h"
#include "streams.h"

// The attributes that take a handle are deprecated, and they are the ones to intercept.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace lockstep::stand_in {
namespace {

using Descriptor = cudnnBackendDescriptor_t;

struct DnnHandle {
  int gpu = 0;
  cudaStream_t stream = nullptr;
};

struct Cudnn {
  std::list<DnnHandle> handles;
  std::map<Descriptor, std::shared_ptr<Record>> records;
  uint64_t plans = 0;
};

DnnHandle& handle_of(cudnnHandle_t handle) {
  for (DnnHandle& known : immortal<Cudnn>().handles) {
    if (&known == reinterpret_cast<DnnHandle*>(handle)) return known;
  }
  violation("a cuDNN handle did not come from cudnnCreate");
}

const std::shared_ptr<Record>& record_of(Descriptor descriptor) {
  const auto& records = immortal<Cudnn>().records;
  const auto found = records.find(descriptor);
  if (found == records.end()) violation("a cuDNN descriptor was destroyed, or never made");
  return found->second;
}

void inherit(Record& record, const Record& source) {
  if (source.operation) record.operation = source.operation;
  if (source.gpu && !record.gpu) record.gpu = source.gpu;
}

size_t element_bytes(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR: return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR: return 8;
    default: return 4;
  }
}

cudnnStatus_t create_handle(cudnnHandle_t* handle) {
  const Lock lock = lock_machine();
  if (start_context() != cudaSuccess) return CUDNN_STATUS_NOT_INITIALIZED;
  if (check_unsafe_call() != cudaSuccess) return CUDNN_STATUS_INTERNAL_ERROR;  // It allocates.
  DnnHandle& made = immortal<Cudnn>().handles.emplace_back();
  made.gpu = current_gpu();
  *handle = reinterpret_cast<cudnnHandle_t>(&made);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t set_stream(cudnnHandle_t handle, cudaStream_t stream) {
  const Lock lock = lock_machine();
  DnnHandle& state = handle_of(handle);
  if (stream_of("cudnnSetStream", stream).gpu != state.gpu) {
    violation("cudnnSetStream with a stream of another GPU than the handle's");
  }
  state.stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t create_descriptor(cudnnBackendDescriptorType_t type, Descriptor* descriptor) {
  const Lock lock = lock_machine();
  const cudnnStatus_t status = real_cudnn().create(type, descriptor);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  (immortal<Cudnn>().records[*descriptor] = std::make_shared<Record>())->type = type;
  return status;
}

cudnnStatus_t destroy_descriptor(Descriptor descriptor) {
  const Lock lock = lock_machine();
  if (descriptor) record_of(descriptor);
  immortal<Cudnn>().records.erase(descriptor);
  return real_cudnn().destroy(descriptor);
}

cudnnStatus_t set_attribute(Descriptor descriptor, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, int64_t count, const void* elements) {
  const Lock lock = lock_machine();
  Record& record = *record_of(descriptor);
  if (type == CUDNN_TYPE_HANDLE && count == 1) {
    const int gpu = handle_of(*static_cast<const cudnnHandle_t*>(elements)).gpu;
    record.gpu = gpu;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
      return describe_gpu(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, gpu);
    }
    if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
    violation("a handle as cuDNN attribute %d is not modelled", name);
  }
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    if (count != 1) violation("only graphs of one operation are modelled");
    inherit(record, *(record.parts[name] = record_of(*static_cast<const Descriptor*>(elements))));
  }

  const cudnnStatus_t status = real_cudnn().set(descriptor, name, type, count, elements);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
    read_engine_notes(*static_cast<const Descriptor*>(elements), record.plan);
  } else if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const auto* first = static_cast<const std::byte*>(elements);
    record.attributes[name].assign(first, first + count * element_bytes(type));
  }
  return status;
}

cudnnStatus_t get_attribute(Descriptor descriptor, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, int64_t capacity, int64_t* count,
                            void* elements) {
  const Lock lock = lock_machine();
  const Record& record = *record_of(descriptor);
  // The caller makes the descriptors, and cuDNN fills them in.
  for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && elements && i < capacity; ++i) {
    Record& result = *record_of(static_cast<Descriptor*>(elements)[i]);
    result.gpu.reset();
    inherit(result, record);
  }
  return real_cudnn().get(descriptor, name, type, capacity, count, elements);
}

cudnnStatus_t complete_plan(Descriptor descriptor, Record& record) {
  const Convolution& convolution = record.operation->convolution;
  record.plan_id = ++immortal<Cudnn>().plans;
  record.plan.pass = convolution.pass;
  record.plan.architecture = model_of(record.gpu.value_or(0)).architecture;
  record.plan.type = name_of(convolution.x.type);
  record.plan.input_shape = convolution.x.shape;
  record.plan.weight_shape = convolution.w.shape;
  ++process_counters().convolution_plans;
  int64_t count = 0;
  return real_cudnn().get(descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                          &count, &record.plan.workspace_bytes);
}

cudnnStatus_t finalize(Descriptor descriptor) {
  const Lock lock = lock_machine();
  Record& record = *record_of(descriptor);
  if (record.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    if (!record.gpu) violation("cuDNN's heuristics need a graph that was given a handle");
    const cudnnStatus_t status =
        describe_gpu(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *record.gpu);
    if (status != CUDNN_STATUS_SUCCESS) return status;
  }
  const cudnnStatus_t status = real_cudnn().finalize(descriptor);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  record.finalized = true;
  if (!record.operation) record.operation = operation_of(record);
  if (record.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return status;
  if (!record.operation) violation("only plans of a convolution are modelled");
  return complete_plan(descriptor, record);
}

cudnnStatus_t execute_plan(cudnnHandle_t handle, Descriptor plan_descriptor,
                           Descriptor pack_descriptor) {
  const Lock lock = lock_machine();
  const DnnHandle& state = handle_of(handle);
  const Record& plan = *record_of(plan_descriptor);
  const Record& pack = *record_of(pack_descriptor);
  if (plan.plan_id == 0 || pack.type != CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR || !pack.finalized) {
    violation("cudnnBackendExecute needs a plan and a variant pack, both finalized");
  }
  if (plan.gpu != state.gpu) violation("a cuDNN plan is executed on another GPU than its own");
  return execute(plan, pack, state.stream);
}

}  // namespace

std::vector<Export> cudnn_exports() {
  const RealCudnn& real = real_cudnn();
  return {{"cudnnGetVersion", reinterpret_cast<void*>(real.get_version)},
          {"cudnnGetErrorString", reinterpret_cast<void*>(real.get_error_string)},
          {"cudnnGetLastErrorString", reinterpret_cast<void*>(real.get_last_error_string)},
          STAND_IN_EXPORT(cudnnCreate, create_handle),
          STAND_IN_EXPORT(cudnnSetStream, set_stream),
          STAND_IN_EXPORT(cudnnBackendCreateDescriptor, create_descriptor),
          STAND_IN_EXPORT(cudnnBackendDestroyDescriptor, destroy_descriptor),
          STAND_IN_EXPORT(cudnnBackendSetAttribute, set_attribute),
          STAND_IN_EXPORT(cudnnBackendGetAttribute, get_attribute),
          STAND_IN_EXPORT(cudnnBackendFinalize, finalize),
          STAND_IN_EXPORT(cudnnBackendExecute, execute_plan)};
}

}  // namespace lockstep::stand_in

#include "cuda/conv_plan.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "lockstep/internal/cuda/runtime.h"

namespace lockstep::cuda {
namespace {

constexpr std::array<int64_t, 3> tensor_ids = {'x', 'w', 'y'};

/// cuDNN has other names for the same attributes in each pass.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  std::array<Descriptor::Name, 3> tensors;
  Descriptor::Name geometry;
  Descriptor::Name alpha;
  Descriptor::Name beta;
};

constexpr std::array<PassNames, 3> names_by_pass = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

cudnnDataType_t cudnn_type(DType dtype) {
  if (dtype == DType::float16) return CUDNN_DATA_HALF;
  return dtype == DType::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

/// Channels-last shows in the strides alone. They are worked out anew, because a tensor's own say
/// nothing where a size is 1.
Descriptor describe_tensor(const ConvProblem& problem, int which) {
  const Shape& shape = problem.shapes[which];
  const int64_t channels = shape[1];
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, {cudnn_type(problem.dtype)})
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape[0], channels, shape[2], shape[3]})
      .set(CUDNN_ATTR_TENSOR_STRIDES,
           {shape[2] * shape[3] * channels, 1, shape[3] * channels, channels})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {tensor_ids[which]})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .finalize();
}

/// cuDNN takes the number of groups from the channels of the input and the weight.
Descriptor describe_geometry(const Conv2dOptions& options) {
  const auto& [stride, padding, dilation, groups] = options;
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {CUDNN_CROSS_CORRELATION})
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {padding.height, padding.width})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {padding.height, padding.width})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {dilation.height, dilation.width})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {stride.height, stride.width})
      .finalize();
}

/// A graph of one operation, and the descriptors that it is made of.
class Graph {
 public:
  Graph(cudnnHandle_t handle, const ConvProblem& problem) {
    const PassNames& names = names_by_pass[static_cast<int>(problem.pass)];
    Descriptor operation(names.operation);
    for (int which = 0; which < 3; ++which) {
      operation.set(names.tensors[which], parts_.emplace_back(describe_tensor(problem, which)));
    }
    operation.set(names.geometry, parts_.emplace_back(describe_geometry(problem.options)))
        .set(names.alpha, CUDNN_TYPE_FLOAT, {1.0F})
        .set(names.beta, CUDNN_TYPE_FLOAT, {problem.adds_to_result ? 1.0F : 0.0F})
        .finalize();
    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, parts_.emplace_back(operation))
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {handle})
        .finalize();
  }

  /// Engines with their settings, in the order in which cuDNN's heuristics rank them.
  std::vector<Descriptor> configurations(cudnnBackendHeurMode_t mode) const {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {mode});
    if (heuristics.try_to_finalize() != CUDNN_STATUS_SUCCESS) return {};
    return heuristics.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                  heuristics.count_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS));
  }

 private:
  std::vector<Descriptor> parts_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

struct EngineNotes {
  std::vector<cudnnBackendBehaviorNote_t> behaviour;
  std::vector<cudnnBackendNumericalNote_t> numerical;
};

EngineNotes notes_on_engine(const Descriptor& configuration) {
  const Descriptor engine =
      configuration.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
          .at(0);
  // A newer cuDNN may know more notes than our header does.
  constexpr int64_t most_notes = 64;
  return {engine.values<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                    CUDNN_TYPE_BEHAVIOR_NOTE, most_notes),
          engine.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                     CUDNN_TYPE_NUMERICAL_NOTE, most_notes)};
}

bool may_use_tensor_cores(const ConvProblem& problem) {
  return problem.dtype != DType::float32 || problem.tf32;
}

/// No note marks an engine as unfit for stream capture. SUPPORTS_CUDA_GRAPH_NATIVE_API is about
/// cudnnBackendPopulateCudaGraph, which builds a graph without capture.
bool is_allowed(const EngineNotes& notes, const ConvProblem& problem) {
  if (std::ranges::count(notes.behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0)
    return false;

  const auto rules_out = [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return problem.deterministic;
      // Tensor cores would round float32 to TF32 without a word.
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return !may_use_tensor_cores(problem);
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_FFT: return true;  // The last for its enormous workspace.
      default: return false;
    }
  };
  return std::ranges::none_of(notes.numerical, rules_out);
}

/// Once the engines that are not deterministic are left out, cuDNN's first may lack tensor cores.
/// Its ranking stands where engines will be timed, and for groups, whose few channels may not fill
/// a tensor core.
bool is_last_resort(const EngineNotes& notes, const ConvProblem& problem) {
  return problem.deterministic && problem.options.groups == 1 && may_use_tensor_cores(problem) &&
         std::ranges::count(notes.numerical, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) == 0;
}

auto sort_key(const ConvProblem& problem) {
  const auto& [x, w, y] = problem.shapes;
  const auto& [stride, padding, dilation, groups] = problem.options;
  // The output's shape and the groups follow from the rest.
  return std::tuple(
      problem.pass, problem.dtype, problem.adds_to_result, problem.tf32, problem.deterministic,
      std::array{x[0], x[1], x[2], x[3], w[0], w[1], w[2], w[3], stride.height, stride.width,
                 padding.height, padding.width, dilation.height, dilation.width});
}

}  // namespace

int result_of(ConvPass pass) {
  if (pass == ConvPass::forward) return 2;
  return pass == ConvPass::backward_input ? 0 : 1;
}

bool operator<(const ConvProblem& a, const ConvProblem& b) {
  return sort_key(a) < sort_key(b);
}

ConvPlan::ConvPlan(Descriptor plan)
    : plan_(std::move(plan)),
      workspace_bytes_(
          plan_.values<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1)
              .at(0)) {}

Tensor ConvPlan::new_workspace(Device gpu) const {
  return Tensor::empty({workspace_bytes_}, {DType::uint8, gpu});
}

cudnnStatus_t ConvPlan::run(cudnnHandle_t handle, const ConvTensors& tensors,
                            const Tensor& workspace) const {
  const auto& [x, w, y] = tensors;
  Descriptor pointers(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pointers.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {tensor_ids[0], tensor_ids[1], tensor_ids[2]})
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
           {address_of(x), address_of(w), address_of(y)})
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {address_of(workspace)})
      .finalize();
  return cudnn().execute(handle, plan_.handle(), pointers.handle());
}

void for_each_plan(cudnnHandle_t handle, const ConvProblem& problem,
                   const std::function<bool(const ConvPlan&)>& visit) {
  const Graph graph(handle, problem);
  const auto offer = [&](const Descriptor& configuration) {
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {handle});
    return plan.try_to_finalize() != CUDNN_STATUS_SUCCESS || visit(ConvPlan(plan));
  };
  std::vector<Descriptor> last_resorts;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : graph.configurations(mode)) {
      const EngineNotes notes = notes_on_engine(configuration);
      if (!is_allowed(notes, problem)) continue;
      if (is_last_resort(notes, problem)) {
        last_resorts.push_back(configuration);
      } else if (!offer(configuration)) {
        return;
      }
    }
  }
  for (const Descriptor& configuration : last_resorts) {
    if (!offer(configuration)) return;
  }
}

}  // namespace lockstep::cuda

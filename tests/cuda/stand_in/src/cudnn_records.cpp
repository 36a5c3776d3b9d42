#include "cudnn_records.h"

#include <algorithm>

#include "capture.h"
#include "machine.h"
#include "memory.h"
#include "streams.h"

namespace lockstep::stand_in {
namespace {

/// The attributes by which one kind of operation names its parts.
struct OperationKind {
  cudnnBackendDescriptorType_t type;
  Pass pass;
  std::array<cudnnBackendAttributeName_t, 3> tensors;  ///< x, w and y.
  cudnnBackendAttributeName_t convolution;
  cudnnBackendAttributeName_t alpha;
  cudnnBackendAttributeName_t beta;
};

constexpr std::array<OperationKind, 3> operation_kinds = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     Pass::forward,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     Pass::backward_data,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     Pass::backward_filter,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

constexpr std::array tensor_names = {"the convolution's x or dx", "the convolution's w or dw",
                                     "the convolution's y or dy"};

std::array<Array*, 3> arrays_of(Convolution& convolution) {
  return {&convolution.x, &convolution.w, &convolution.y};
}

template <size_t Count>
std::array<int64_t, Count> integers(const Record& record, cudnnBackendAttributeName_t name) {
  const std::vector<int64_t> values = record.values<int64_t>(name);
  if (values.size() != Count) violation("only convolutions of 4-D tensors are modelled");
  std::array<int64_t, Count> result{};
  std::ranges::copy(values, result.begin());
  return result;
}

Number number_of(const Record& tensor) {
  switch (tensor.value_or(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_DATA_DOUBLE)) {
    case CUDNN_DATA_FLOAT: return Number::float32;
    case CUDNN_DATA_HALF: return Number::float16;
    case CUDNN_DATA_BFLOAT16: return Number::bfloat16;
    default: violation("only convolutions of float, half and bfloat16 are modelled");
  }
}

/// Alpha and beta may be set as either a float or a double.
float scale(const Record& record, cudnnBackendAttributeName_t name, float otherwise) {
  const std::vector<double> wide = record.values<double>(name);
  return wide.empty() ? record.value_or(name, otherwise) : static_cast<float>(wide.front());
}

void read_geometry(const Record& descriptor, Convolution& convolution) {
  if (descriptor.value_or(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT) != CUDNN_DATA_FLOAT) {
    violation("a convolution must accumulate in float");
  }
  convolution.stride = integers<2>(descriptor, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  convolution.padding = integers<2>(descriptor, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  convolution.dilation = integers<2>(descriptor, CUDNN_ATTR_CONVOLUTION_DILATIONS);
  convolution.flips_filter =
      descriptor.value_or(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CONVOLUTION) == CUDNN_CONVOLUTION;
}

/// The operation's convolution, with the pointers of the variant pack.
Convolution bind_pointers(const Operation& operation, const Record& variant_pack, int gpu) {
  const auto ids = variant_pack.values<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = variant_pack.values<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  if (pointers.size() != ids.size() || !std::ranges::is_permutation(ids, operation.ids)) {
    violation("a variant pack must give one pointer for each of the ids %ld, %ld and %ld",
              operation.ids[0], operation.ids[1], operation.ids[2]);
  }
  Convolution convolution = operation.convolution;
  for (size_t i = 0; i < operation.ids.size(); ++i) {
    Array& array = *arrays_of(convolution)[i];
    array.data = pointers[std::ranges::find(ids, operation.ids[i]) - ids.begin()];
    require_device_range(tensor_names[i], gpu, array.data, array.span_bytes(),
                         std::max<size_t>(operation.alignments[i], bytes_of(array.type)));
  }
  return convolution;
}

Number input_precision(Number type, const ExecutedPlan& plan) {
  if (type != Number::float32) return type;
  if (plan.down_converts_inputs) return Number::float16;
  return plan.tensor_core ? Number::tf32 : Number::float32;
}

bool fails_in_capture(Pass pass) {
  const Capture capture = current_settings().capture;
  return capture == Capture::convolution_fails ||
         (capture == Capture::backward_fails && pass == Pass::backward_filter);
}

}  // namespace

std::shared_ptr<const Operation> operation_of(const Record& record) {
  const auto* kind = std::ranges::find(operation_kinds, record.type, &OperationKind::type);
  if (kind == operation_kinds.end()) return nullptr;

  auto operation = std::make_shared<Operation>();
  Convolution& convolution = operation->convolution;
  convolution.pass = kind->pass;
  convolution.alpha = scale(record, kind->alpha, 1);
  convolution.beta = scale(record, kind->beta, 0);
  read_geometry(*record.parts.at(kind->convolution), convolution);
  for (size_t i = 0; i < kind->tensors.size(); ++i) {
    const Record& tensor = *record.parts.at(kind->tensors[i]);
    *arrays_of(convolution)[i] = {nullptr, number_of(tensor),
                                  integers<4>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS),
                                  integers<4>(tensor, CUDNN_ATTR_TENSOR_STRIDES)};
    operation->ids[i] = tensor.value_or<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID, 0);
    operation->alignments[i] = tensor.value_or<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 0);
  }
  const auto [x_id, w_id, y_id] = operation->ids;
  if (x_id == w_id || x_id == y_id || w_id == y_id) {
    violation("two tensors of a convolution have the same id");
  }
  if (convolution.output().overlaps_itself()) violation("a convolution's output overlaps itself");
  return operation;
}

cudnnStatus_t execute(const Record& plan, const Record& variant_pack, cudaStream_t stream_handle) {
  Stream& stream = launch_stream_of("cudnnBackendExecute", stream_handle);
  Convolution convolution = bind_pointers(*plan.operation, variant_pack, stream.gpu);
  void* workspace = variant_pack.value_or<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, nullptr);
  const auto workspace_bytes = static_cast<size_t>(plan.plan.workspace_bytes);
  require_device_range("the convolution's workspace", stream.gpu, workspace, workspace_bytes, 16);
  const Array& output = convolution.output();
  for (const Array* array : arrays_of(convolution)) {
    if (overlap(array->data, array->span_bytes(), workspace, workspace_bytes) ||
        (array != &output &&
         overlap(array->data, array->span_bytes(), output.data, output.span_bytes()))) {
      violation("a tensor of a convolution overlaps the output or the workspace");
    }
  }

  if (stream.capture && fails_in_capture(convolution.pass)) stream.capture->invalidated = true;

  const Number precision = input_precision(convolution.x.type, plan.plan);
  const bool wrong = current_settings().wrong == Wrong::convolution;
  const bool nudged = current_settings().wrong == Wrong::graph && stream.capture;
  Command command = {"a convolution", {convolution.x.data, convolution.w.data, convolution.y.data}};
  if (workspace_bytes > 0) command.addresses.push_back(workspace);
  if (!current_settings().skip_arithmetic) {
    command.body = [=] {
      scribble(workspace, workspace_bytes);
      std::vector<float> values = convolve(convolution, precision);
      if (wrong) spoil(values);
      if (nudged) nudge(values);
      scatter(convolution.output(), values, convolution.alpha, convolution.beta);
    };
  }
  constexpr std::array kinds = {"convolution, forward", "convolution, input gradient",
                                "convolution, weight gradient"};
  const Launch launch = {kinds.at(static_cast<size_t>(convolution.pass)),
                         convolution.x.bytes() + convolution.w.bytes() + convolution.y.bytes()};
  if (submit(stream, std::move(command), &Counters::convolutions, launch) != cudaSuccess) {
    return CUDNN_STATUS_EXECUTION_FAILED;
  }
  note_executed(plan.plan_id, plan.plan);
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace lockstep::stand_in

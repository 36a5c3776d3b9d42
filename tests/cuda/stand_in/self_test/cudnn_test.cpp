#include <array>
#include <cstdint>

#include <cudnn_graph.h>
#include <gtest/gtest.h>

#include "helpers.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define CUDNN(name) FUNCTION_OF("libcudnn.so.9", name)

namespace lockstep::stand_in {
namespace {

using Four = std::array<int64_t, 4>;
using Two = std::array<int64_t, 2>;

struct Descriptor {
  cudnnBackendDescriptor_t handle = nullptr;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    CUDNN(cudnnBackendCreateDescriptor)(type, &handle);
  }
  template <typename T>
  Descriptor& set(int name, cudnnBackendAttributeType_t type, const T& value, int64_t count = 1) {
    EXPECT_EQ(
        CUDNN(cudnnBackendSetAttribute)(handle, static_cast<cudnnBackendAttributeName_t>(name),
                                        type, count, static_cast<const void*>(&value)),
        CUDNN_STATUS_SUCCESS);
    return *this;
  }
  Descriptor& set(int name, const Descriptor& part) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.handle);
  }
  int64_t integer(cudnnBackendAttributeName_t name) const {
    int64_t count = 0;
    int64_t value = 0;
    CUDNN(cudnnBackendGetAttribute)(handle, name, CUDNN_TYPE_INT64, 1, &count, &value);
    return value;
  }
  Descriptor done() const {
    EXPECT_EQ(CUDNN(cudnnBackendFinalize)(handle), CUDNN_STATUS_SUCCESS);
    return *this;
  }
};

// Channels-last, in two groups, with a stride, a padding and a dilation that differ by axis.
constexpr std::array<Four, 3> shapes = {{{2, 6, 7, 6}, {10, 3, 3, 2}, {2, 10, 4, 4}}};
constexpr Two stride = {2, 1};
constexpr Two padding = {1, 0};
constexpr Two dilation = {1, 2};

int64_t place(const Four& shape, int64_t n, int64_t c, int64_t h, int64_t w) {
  return ((n * shape[2] + h) * shape[3] + w) * shape[1] + c;
}

/// x, w and y hold small whole numbers, so every order of summing gives the same result.
std::array<Floats, 3> make_values() {
  std::array<Floats, 3> values;
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t count = place(shapes[i], shapes[i][0], 0, 0, 0);
    for (int64_t j = 0; j < count; ++j) values[i].push_back(static_cast<float>(j * j % 11 - 5));
  }
  return values;
}

/// Adds to tensor `output` the products of the other two.
Floats reference(size_t output) {
  std::array<Floats, 3> values = make_values();
  for (int64_t i = 0; i < std::ssize(values[2]) * 18; ++i) {
    const auto [n, k, p, q] = Four{i / 18 / 160, i / 18 / 16 % 10, i / 18 / 4 % 4, i / 18 % 4};
    const auto [c, r, s] = std::array{i % 18 / 6, i % 6 / 2, i % 2};
    const int64_t h = p * stride[0] - padding[0] + r * dilation[0];
    const int64_t w = q * stride[1] - padding[1] + s * dilation[1];
    if (h < 0 || h >= shapes[0][2]) continue;
    const std::array terms = {&values[0][place(shapes[0], n, k / 5 * 3 + c, h, w)],
                              &values[1][place(shapes[1], k, c, r, s)],
                              &values[2][place(shapes[2], n, k, p, q)]};
    *terms[output] += *terms[(output + 1) % 3] * *terms[(output + 2) % 3];
  }
  return values[output];
}

Descriptor tensor(int64_t id) {
  const Four shape = shapes.at(id);
  const Four strides = {place(shape, 1, 0, 0, 0), 1, place(shape, 0, 0, 1, 0), shape[1]};
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape, 4)
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides, 4)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16})
      .done();
}

/// The operation that writes tensor `output`, with a beta of 1.
Descriptor operation(size_t output) {
  const Descriptor geometry =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, padding, 2)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, padding, 2)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, stride, 2)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilation, 2)
          .done();
  constexpr std::array types = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR};
  // Each pass numbers its attributes in a row: alpha, beta, the geometry, w, x and y.
  const int alpha = std::array{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                               CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA}[output];
  return Descriptor(types[output])
      .set(alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(alpha + 1, CUDNN_TYPE_FLOAT, 1.0F)
      .set(alpha + 2, geometry)
      .set(alpha + 3, tensor(1))
      .set(alpha + 4, tensor(0))
      .set(alpha + 5, tensor(2))
      .done();
}

/// Or the best configuration, if none needs a workspace.
Descriptor first_with_workspace(const Descriptor& heuristics) {
  std::vector<Descriptor> candidates;
  std::array<cudnnBackendDescriptor_t, 16> handles = {};
  for (auto& handle : handles)
    handle = candidates.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle;
  int64_t count = 0;
  CUDNN(cudnnBackendGetAttribute)(heuristics.handle, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.size(), &count,
                                  static_cast<void*>(handles.data()));
  for (int64_t i = 0; i < count; ++i) {
    if (candidates[i].integer(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE) > 16) return candidates[i];
  }
  return candidates[0];
}

/// A plan, and the parts of a correct variant pack for it.
struct Planned {
  cudaStream_t stream = new_stream();
  cudnnHandle_t handle = nullptr;
  Descriptor plan{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  std::array<int64_t, 3> ids = {0, 1, 2};
  std::array<float*, 3> pointers = {};
  int64_t workspace_bytes = 0;
  float* workspace = nullptr;

  explicit Planned(size_t output) {
    CUDNN(cudnnCreate)(&handle);
    CUDNN(cudnnSetStream)(handle, stream);
    const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                                 .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
                                 .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation(output))
                                 .done();
    const Descriptor heuristics =
        Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
            .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
            .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
            .done();
    const Descriptor chosen = first_with_workspace(heuristics);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, chosen)
        .done();
    for (const Descriptor& used : {graph, heuristics, chosen}) {
      CUDNN(cudnnBackendDestroyDescriptor)(used.handle);
    }
    workspace_bytes = plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    workspace = device_floats((workspace_bytes + 3) / 4);
    for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = upload(make_values()[i], stream);
  }

  cudnnStatus_t execute() const {
    const Descriptor pack =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids, 3)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers, 3)
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
            .done();
    const cudnnStatus_t status = CUDNN(cudnnBackendExecute)(handle, plan.handle, pack.handle);
    CUDNN(cudnnBackendDestroyDescriptor)(pack.handle);
    return status;
  }
};

TEST(Cudnn, ExecutesEachPassFromItsDescriptors) {
  reset_counters();
  for (const size_t output : {0, 1, 2}) {
    const Planned planned(output);
    planned.execute();
    const Floats expected = reference(output);
    EXPECT_EQ(download(planned.pointers[output], expected.size(), planned.stream), expected);
  }
  ASSERT_EQ(executed_plans().size(), 3U);
  EXPECT_EQ(executed_plans()[0].pass, Pass::backward_data);
  EXPECT_EQ(executed_plans()[0].architecture, 900);
}

TEST(Cudnn, RefusesABadVariantPack) {
  const Planned good(2);
  Planned wrong_id = good;
  wrong_id.ids[2] = 3;
  EXPECT_DEATH(wrong_id.execute(), "one pointer for each of the ids");

  Planned misaligned = good;
  misaligned.pointers[0] = device_floats(1024) + 1;
  EXPECT_DEATH(misaligned.execute(), "x or dx is not aligned to 16 bytes");

  ASSERT_GT(good.workspace_bytes, 16);
  Planned short_workspace = good;
  short_workspace.workspace += 4;
  EXPECT_DEATH(short_workspace.execute(), "workspace needs");
}

TEST(Cudnn, CaptureFreezesTheVariantPack) {
  const Planned planned(2);
  const Floats expected = reference(2);
  const auto y = [&] { return download(planned.pointers[2], expected.size(), planned.stream); };
  reset_counters();
  cudaGraphExec_t graph = captured_graph(planned.stream, [&] { planned.execute(); });
  CUDNN(cudnnBackendDestroyDescriptor)(planned.plan.handle);
  EXPECT_EQ(y(), make_values()[2]);
  cudaGraphLaunch(graph, planned.stream);
  EXPECT_EQ(y(), expected);
  EXPECT_EQ(counters().convolutions, 0);
  EXPECT_EQ(counters().captured_operations, 1);
  cudaFree(planned.workspace);
  EXPECT_DEATH(cudaGraphLaunch(graph, planned.stream), "uses freed memory, in a convolution");
}

TEST(Cudnn, CanBeWrongInAGraphAlone) {
  const ScopedSettings scope([](Settings& s) { s.wrong = Wrong::graph; });
  const Floats expected = reference(2);
  const Planned eager(2);
  eager.execute();
  EXPECT_EQ(download(eager.pointers[2], expected.size(), eager.stream), expected);
  const Planned replayed(2);
  cudaGraphLaunch(captured_graph(replayed.stream, [&] { replayed.execute(); }), replayed.stream);
  EXPECT_NE(download(replayed.pointers[2], expected.size(), replayed.stream), expected);
}

TEST(Cudnn, CanFailInACaptureAlone) {
  for (const size_t output : {0, 1, 2}) {
    const Planned planned(output);
    for (const Capture fault : {Capture::convolution_fails, Capture::backward_fails}) {
      const ScopedSettings scope([&](Settings& s) { s.capture = fault; });
      const bool fails = fault == Capture::convolution_fails || output == 1;
      cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
      cudaGraphExec_t graph = captured_graph(planned.stream, [&] { status = planned.execute(); });
      EXPECT_EQ(status, fails ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS);
      EXPECT_EQ(graph == nullptr, fails);
      EXPECT_EQ(planned.execute(), CUDNN_STATUS_SUCCESS);
    }
  }
}

TEST(Cudnn, CannotStartDuringACapture) {
  cudnnHandle_t handle = nullptr;
  const auto start = [&] { EXPECT_NE(CUDNN(cudnnCreate)(&handle), CUDNN_STATUS_SUCCESS); };
  EXPECT_EQ(captured_graph(new_stream(), start), nullptr);
}

}  // namespace
}  // namespace lockstep::stand_in

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.hpp>

#include "lockstep/internal/onednn_version.h"

#include "cpu/conv.h"
#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"

// oneDNN's own threading changes the order of its sums with the thread count. So it only ever sees
// one thread here: we cut the batch into chunks by its shape, and run the chunks in parallel.
namespace lockstep::cpu {
namespace {

using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Sizes = dnnl::memory::dims;
constexpr auto f32 = dnnl::memory::data_type::f32;

constexpr int64_t most_chunks = 16;
// A chunk needs this many output pixels to be worth reading the weight, or writing a whole partial
// gradient of it.
constexpr int64_t least_pixels_to_read_weight = 128;
constexpr int64_t least_pixels_to_write_weight = 512;
constexpr size_t most_cached_plans = 1024;

enum class Pass { forward, forward_with_bias, backward_input, backward_weight };

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// While one lives, oneDNN plans for and runs on the calling thread alone.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

dnnl::memory wrap(const Desc& desc, const float* data) {
  return {desc, engine(), const_cast<float*>(data)};
}

void execute(const dnnl::primitive& primitive, const std::unordered_map<int, dnnl::memory>& args) {
  const OneThread one_thread;
  thread_local dnnl::stream stream(engine());
  primitive.execute(stream, args);
  stream.wait();
}

int64_t floats_in(const Desc& desc) {
  return divide_up(static_cast<int64_t>(desc.get_size()), sizeof(float));
}

/// One pass over one chunk of samples.
struct Plan {
  dnnl::primitive convolution;
  Desc input;
  Desc output;
  Desc bias;
  Desc scratch;
  Desc our_weight;
  Desc its_weight;  // The blocked layout that the primitive wants.
  dnnl::primitive reorder_weight;
};

struct Problem {
  Pass pass;
  Shape input;
  Shape weight;
  Shape output;
  Conv2dOptions options;
};

/// The one place where versions 2 and 3 of the API differ.
template <typename Primitive, typename Operation, typename... Hint>
typename Primitive::primitive_desc describe(const Operation& operation, const Hint&... hint) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return std::apply(
      [&](const auto&... args) -> typename Primitive::primitive_desc {
#if DNNL_VERSION_MAJOR >= 3
        return {engine(), args..., hint..., attributes};
#else
        return {typename Primitive::desc(args...), attributes, engine(), hint...};
#endif
      },
      operation);
}

Plan make_plan(const Problem& problem) {
  const auto& [pass, input, weight, output, options] = problem;
  const Sizes weight_sizes = options.groups == 1 ? Sizes(weight.begin(), weight.end())
                                                 : Sizes{options.groups, weight[0] / options.groups,
                                                         weight[1], weight[2], weight[3]};
  Plan plan;
  plan.input = Desc(Sizes(input.begin(), input.end()), f32, Tag::nhwc);
  plan.output = Desc(Sizes(output.begin(), output.end()), f32, Tag::nhwc);
  plan.our_weight = Desc(weight_sizes, f32, options.groups == 1 ? Tag::ohwi : Tag::gohwi);
  if (pass == Pass::forward_with_bias) plan.bias = Desc(Sizes{weight[0]}, f32, Tag::x);

  const OneThread one_thread;
  const Desc any_weight(weight_sizes, f32, Tag::any);
  const auto direct = dnnl::algorithm::convolution_direct;
  const Sizes padding{options.padding.height, options.padding.width};
  const std::tuple geometry(Sizes{options.stride.height, options.stride.width},
                            Sizes{options.dilation.height - 1, options.dilation.width - 1}, padding,
                            padding);
  const auto forward = describe<dnnl::convolution_forward>(
      std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training, direct, plan.input, any_weight,
                                plan.bias, plan.output),
                     geometry));
  const auto backward =
      std::tuple_cat(std::tuple(direct, plan.input, any_weight, plan.output), geometry);

  const auto adopt = [&](const dnnl::primitive_desc& chosen, const Desc& its_weight) {
    plan.convolution = dnnl::primitive(chosen);
    plan.scratch = chosen.scratchpad_desc();
    plan.its_weight = its_weight;
  };
  if (pass == Pass::backward_weight) {
    const auto chosen = describe<dnnl::convolution_backward_weights>(backward, forward);
    adopt(chosen, chosen.diff_weights_desc());
  } else if (pass == Pass::backward_input) {
    const auto chosen = describe<dnnl::convolution_backward_data>(backward, forward);
    adopt(chosen, chosen.weights_desc());
  } else {
    adopt(forward, forward.weights_desc());
  }
  const bool writes_weight = pass == Pass::backward_weight;
  plan.reorder_weight = dnnl::reorder(
      dnnl::reorder::primitive_desc(engine(), writes_weight ? plan.its_weight : plan.our_weight,
                                    engine(), writes_weight ? plan.our_weight : plan.its_weight));
  return plan;
}

Plan plan_for(Problem problem, int64_t samples) {
  problem.input[0] = problem.output[0] = samples;
  std::vector<int64_t> key{static_cast<int64_t>(problem.pass), problem.options.groups};
  for (const Shape& shape : {problem.input, problem.weight}) {
    for (const int64_t size : shape) key.push_back(size);
  }
  for (const Size2d size :
       {problem.options.stride, problem.options.padding, problem.options.dilation}) {
    key.insert(key.end(), {size.height, size.width});
  }

  thread_local std::map<std::vector<int64_t>, Plan> plans;
  if (const auto known = plans.find(key); known != plans.end()) return known->second;
  if (plans.size() >= most_cached_plans) plans.clear();
  return plans[key] = make_plan(problem);
}

/// A batch cut into chunks, with a plan for the full ones and another if the last is short.
class Chunks {
 public:
  Chunks(const Problem& problem, int64_t least_pixels)
      : samples_(problem.input[0],
                 std::max(divide_up(problem.input[0], most_chunks),
                          divide_up(least_pixels, problem.output[2] * problem.output[3]))),
        plans_{plan_for(problem, samples_[0].size())} {
    const int64_t last_size = samples_[count() - 1].size();
    if (last_size != samples_[0].size()) plans_.push_back(plan_for(problem, last_size));
  }

  int64_t count() const { return samples_.count(); }
  const std::vector<Plan>& plans() const { return plans_; }
  size_t plan_of(int64_t chunk) const { return chunk + 1 == count() ? plans_.size() - 1 : 0; }

  const float* first_sample(const Tensor& batch, int64_t chunk) const {
    return batch.data<float>() + samples_[chunk].begin * (batch.numel() / batch.size(0));
  }

  /// The most floats that any plan needs for `part`.
  int64_t floats_for(Desc Plan::* part) const {
    return std::max(floats_in(plans_.front().*part), floats_in(plans_.back().*part));
  }

 private:
  Pieces samples_;
  std::vector<Plan> plans_;
};

void reorder_weight(const Plan& plan, const dnnl::memory& from, const dnnl::memory& to) {
  execute(plan.reorder_weight, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

/// The two passes that read the weight, and treat each sample apart from the others. The forward
/// pass computes y from x, and the backward pass x from y.
void convolve_samples(const Problem& problem, const Tensor& x, const Tensor& weight,
                      const Tensor& bias, const Tensor& y) {
  const Chunks chunks(problem, least_pixels_to_read_weight);
  std::vector<Tensor> weights;
  for (const Plan& plan : chunks.plans()) {
    weights.push_back(Tensor::empty({floats_in(plan.its_weight)}));
    reorder_weight(plan, wrap(plan.our_weight, weight.data<float>()),
                   wrap(plan.its_weight, weights.back().data<float>()));
  }
  const bool is_backward = problem.pass == Pass::backward_input;
  ThreadScratch scratch(chunks.floats_for(&Plan::scratch));
  parallel_for(chunks.count(), [&](int64_t chunk) {
    const size_t which = chunks.plan_of(chunk);
    const Plan& plan = chunks.plans()[which];
    execute(plan.convolution,
            {{is_backward ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC,
              wrap(plan.input, chunks.first_sample(x, chunk))},
             {is_backward ? DNNL_ARG_DIFF_DST : DNNL_ARG_DST,
              wrap(plan.output, chunks.first_sample(y, chunk))},
             {DNNL_ARG_WEIGHTS, wrap(plan.its_weight, weights[which].data<float>())},
             {DNNL_ARG_BIAS, wrap(plan.bias, data_or_null(bias))},
             {DNNL_ARG_SCRATCHPAD, wrap(plan.scratch, scratch.get())}});
  });
}

class OneDnnConv final : public ConvAlgorithm {
 public:
  bool suits(const Shape& /*weight*/, const Shape& /*output*/,
             const Conv2dOptions& /*options*/) const override {
    return true;
  }

  void forward(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
               const Conv2dOptions& options) const override {
    const Pass pass = bias.defined() ? Pass::forward_with_bias : Pass::forward;
    convolve_samples({pass, input.shape(), weight.shape(), out.shape(), options}, input, weight,
                     bias, out);
  }

  void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                      const Conv2dOptions& options) const override {
    convolve_samples({Pass::backward_input, out.shape(), weight.shape(), grad.shape(), options},
                     out, weight, {}, grad);
  }

  void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                       const Conv2dOptions& options) const override {
    const Chunks chunks({Pass::backward_weight, input.shape(), out.shape(), grad.shape(), options},
                        least_pixels_to_write_weight);
    Tensor partials = Tensor::empty({chunks.count(), out.numel()});
    const auto* first_partial = partials.data<float>();
    ThreadScratch scratch(chunks.floats_for(&Plan::scratch));
    ThreadScratch blocked(chunks.floats_for(&Plan::its_weight));
    parallel_for(chunks.count(), [&](int64_t chunk) {
      const Plan& plan = chunks.plans()[chunks.plan_of(chunk)];
      const dnnl::memory partial = wrap(plan.its_weight, blocked.get());
      execute(plan.convolution,
              {{DNNL_ARG_SRC, wrap(plan.input, chunks.first_sample(input, chunk))},
               {DNNL_ARG_DIFF_DST, wrap(plan.output, chunks.first_sample(grad, chunk))},
               {DNNL_ARG_DIFF_WEIGHTS, partial},
               {DNNL_ARG_SCRATCHPAD, wrap(plan.scratch, scratch.get())}});
      reorder_weight(plan, partial, wrap(plan.our_weight, first_partial + chunk * out.numel()));
    });
    sum_partials(out.mutable_data<float>(), partials);
  }
};

}  // namespace

const ConvAlgorithm& onednn_conv() {
  static const OneDnnConv algorithm;
  return algorithm;
}

}  // namespace lockstep::cpu

std::string lockstep::internal::onednn_version() {
  const dnnl::version_t* version = dnnl::version();
  return fmt::format("{}.{}.{}", version->major, version->minor, version->patch);
}

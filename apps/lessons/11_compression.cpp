// Lesson 11. Fewer bytes for each gradient: by rounding it to bfloat16, or by sending two thin
// factors. Error feedback sends later what the factors leave out.

#include <memory>

#include "lockstep/dist/compression.h"

#include "lesson.h"

using namespace lockstep;

namespace {

constexpr int ranks = 2;
constexpr int64_t width = 64;
constexpr int64_t batch_size = 16;
constexpr int64_t factor_columns = 2;  // PowerSGD's "rank", which has nothing to do with processes.
constexpr int steps = 300;
static_assert(4 * factor_columns < width, "the hook compresses only if that saves over half");

enum class Method { float32, bfloat16, no_feedback, power_sgd };

/// The engine's PowerSGD always has error feedback. To see it without, this wipes the errors.
void forget_errors(dist::CommHook& hook, dist::ProcessGroup& group) {
  const StateDict state = hook.state_dict();  // Only rank 0 gets it.
  const Tensor q =
      group.rank() == 0 ? state.at("weight.q") : Tensor::empty({factor_columns, width});
  group.broadcast(q).wait();
  hook.load_state_dict({{"weight.q", q}, {"weight.error", Tensor::zeros({ranks, width, width})}});
}

std::shared_ptr<dist::CommHook> make_hook(Method method, const dist::DistributedDataParallel& ddp) {
  if (method == Method::float32) return std::make_shared<dist::AllReduceHook>();
  if (method == Method::bfloat16) return std::make_shared<dist::Bf16CompressHook>();
  return std::make_shared<dist::PowerSgdHook>(ddp, dist::PowerSgdOptions{.rank = factor_columns});
}

double norm_of(const Tensor& tensor) {
  return sqrt(sum(tensor * tensor)).item();
}

/// With the same batch and no update, the true gradient is the same in every step. So this can
/// print how far the mean of all that has arrived is from it.
void send_one_gradient(dist::ProcessGroup& group, const char* name, Method method) {
  Rng rng(0);
  nn::Linear model({.in = width, .out = width, .bias = false}, rng);
  dist::DistributedDataParallel ddp(model, group);
  rng = rng.fork(group.rank());
  const Tensor inputs = randn({batch_size, width}, rng);
  const auto gradient = [&] {
    for (Variable& parameter : model.parameters()) parameter.zero_grad();
    nn::cross_entropy(ddp(inputs), argmax(inputs, 1)).backward();
    return model.weight().grad();
  };
  const Tensor exact = gradient().clone();

  const std::shared_ptr<dist::CommHook> hook = make_hook(method, ddp);
  ddp.register_comm_hook(hook);
  Tensor arrived = Tensor::zeros(exact.shape());
  int64_t sent = 0;
  std::string distances;
  for (int step = 1; step <= steps; ++step) {
    const int64_t sent_before = group.bytes_sent();
    arrived += gradient();
    sent += group.bytes_sent() - sent_before;
    if (method == Method::no_feedback) forget_errors(*hook, group);
    if (step == 1 || step == steps / 10 || step == steps)
      distances += fmt::format("{:9.1f}%", 100 * norm_of(arrived / step - exact) / norm_of(exact));
  }
  lesson::print_once(group, "  {:22}{:7.1f}{}\n", name, static_cast<double>(sent) / steps / 1000,
                     distances);
}

/// bfloat16 has float32's range, but 8 bits of precision in place of 24.
void round_some_numbers() {
  const Tensor numbers = Tensor::from<float>({1.23456F, 257, 1e-30F});
  const Tensor rounded = numbers.to(DType::bfloat16).to(DType::float32);
  fmt::print("Rounding\n  float32   {:13.6g}\n", fmt::join(numbers.to_vector(), ""));
  fmt::print("  bfloat16  {:13.6g}\n", fmt::join(rounded.to_vector(), ""));
}

}  // namespace

const char* const lesson::summary = "Lesson 11: compressing gradients, and error feedback.";

void lesson::teach() {
  round_some_numbers();

  fmt::print("\nTwo ranks average the same gradient of {0} x {0} numbers again and again\n", width);
  fmt::print("                        kB sent    the mean so far is off by\n");
  fmt::print("  method               per step    step 1{:>10}{:>10}\n",
             fmt::format("step {}", steps / 10), fmt::format("step {}", steps));
  on_ranks(ranks, [](dist::ProcessGroup& group) {
    send_one_gradient(group, "float32", Method::float32);
    send_one_gradient(group, "bfloat16", Method::bfloat16);
    send_one_gradient(group, "PowerSGD, no feedback", Method::no_feedback);
    send_one_gradient(group, "PowerSGD", Method::power_sgd);
  });
}

#pragma once

// The model of lesson 4, and how its backward pass is timed.

#include <algorithm>
#include <functional>
#include <string_view>
#include <vector>

#include "lockstep/dist/trace.h"

#include "lesson.h"

namespace lesson {

using namespace lockstep;

constexpr int layers = 8;
constexpr int64_t width = 256;
constexpr int64_t numbers_per_layer = width * width + width;
constexpr int steps = 3;
#ifdef LOCKSTEP_SANITIZED
constexpr int64_t batch_size = 64;  // Sanitizers make computing many times slower.
#else
constexpr int64_t batch_size = 1024;
#endif

inline nn::Sequential make_model() {
  Rng rng(0);
  nn::Sequential model;
  for (int layer = 0; layer < layers; ++layer) {
    model.append(nn::Linear({.in = width, .out = width}, rng));
    model.append(nn::Relu());
  }
  return model;
}

/// In milliseconds.
struct Timing {
  int all_reduces = 0;
  double computing = 0;
  double waiting = 0;
  double hidden = 0;  ///< How long all-reduces ran while backward was computing.

  double total() const { return computing + waiting; }
};

inline Timing timing_of(const std::vector<dist::Span>& spans) {
  double backward_end = 0;
  for (const dist::Span& span : spans) {
    if (span.activity == dist::Activity::backward) backward_end = span.end;
  }
  Timing timing;
  for (const dist::Span& span : spans) {
    const double length = 1000 * (span.end - span.begin);
    if (span.activity == dist::Activity::wait) timing.waiting += length;
    if (span.activity == dist::Activity::backward) timing.computing += length;
    if (span.activity == dist::Activity::collective) {
      ++timing.all_reduces;
      timing.hidden += std::clamp(1000 * (backward_end - span.begin), 0.0, length);
    }
  }
  return timing;
}

/// A collective. The rank that waits least is the one that holds up the step, and what it waits
/// for is the link alone.
inline Timing of_the_last_rank(dist::ProcessGroup& group, const Timing& own) {
  const Tensor all = Tensor::empty({group.size(), 3});
  const std::vector times{static_cast<float>(own.computing), static_cast<float>(own.waiting),
                          static_cast<float>(own.hidden)};
  group.all_gather(all, Tensor::from(times)).wait();
  const auto last = all.select(0, argmax(-all.select(1, 1), 0).item<int64_t>()).to_vector();
  return {own.all_reduces, last[0], last[1], last[2]};
}

inline void print_heading() {
  fmt::print(
      "                     all-reduces  backward  waiting  total  hidden  gradients' hash\n");
}

/// Prints the fastest of a few steps. `backward` must leave the averaged gradients in `model`.
inline void time_backward(std::string_view name, nn::Module& model, dist::Tracer& group,
                          const std::function<void(const Variable& loss)>& backward) {
  Rng rng = Rng(1).fork(group.rank());
  const Tensor inputs = rand({batch_size, width}, rng);
  group.take_spans();  // Drops what the end of an earlier DDP left behind.
  std::vector<Timing> timings;
  for (int step = 0; step < steps; ++step) {
    for (Variable& parameter : model.parameters()) parameter.zero_grad();
    const Variable loss = mean(model(inputs));
    group.barrier().wait();
    group.begin_step(step);
    backward(loss);
    group.end_step();
    timings.push_back(of_the_last_rank(group, timing_of(group.take_spans())));
  }

  std::vector<Tensor> gradients;
  for (const Variable& parameter : model.parameters())
    gradients.push_back(parameter.grad().flatten());
  const Timing best = std::ranges::min(timings, {}, &Timing::total);
  print_once(group, "{:20} {:11} {:9.0f} {:8.0f} {:6.0f} {:7.0f}  {}\n", name, best.all_reduces,
             best.computing, best.waiting, best.total(), best.hidden, hash_of(cat(gradients)));
}

}  // namespace lesson

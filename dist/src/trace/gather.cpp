#include <algorithm>
#include <iomanip>
#include <limits>
#include <sstream>
#include <utility>

#include "lockstep/dist/trace.h"

namespace lockstep::dist {
namespace {

constexpr int round_trips = 5;

int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void tell_the_time(ProcessGroup& group, int peer) {
  Tensor time = Tensor::empty({}, {DType::int64});
  for (int trip = 0; trip < round_trips; ++trip) {
    group.receive(time, peer).wait();
    *time.mutable_data<int64_t>() = nanoseconds_now();
    group.send(time, peer).wait();
  }
}

/// The seconds that rank 0's clock is ahead. Its answer was read between the question and the
/// answer's arrival, so each round trip bounds the offset from both sides.
double ask_the_time(ProcessGroup& group) {
  int64_t least = std::numeric_limits<int64_t>::min();
  int64_t most = std::numeric_limits<int64_t>::max();
  const Tensor time = Tensor::zeros({}, {DType::int64});
  for (int trip = 0; trip < round_trips; ++trip) {
    const int64_t asked = nanoseconds_now();
    group.send(time, 0).wait();
    group.receive(time, 0).wait();
    least = std::max(least, time.item<int64_t>() - nanoseconds_now());
    most = std::min(most, time.item<int64_t>() - asked);
  }
  const bool is_the_same_clock = least <= 0 && 0 <= most;
  return is_the_same_clock ? 0 : static_cast<double>(least + most) / 2 * 1e-9;
}

std::string encode(const std::vector<Span>& spans) {
  std::ostringstream text;
  text << '\n';  // So that the message is never empty.
  text << std::setprecision(std::numeric_limits<double>::max_digits10);
  for (const Span& span : spans) {
    text << static_cast<int>(span.activity) << ' ' << std::quoted(span.name) << ' ' << span.step
         << ' ' << span.begin << ' ' << span.end << ' ' << span.bytes << '\n';
  }
  return text.str();
}

std::vector<Span> decode(const std::string& encoded) {
  std::istringstream text(encoded);
  std::vector<Span> spans;
  Span span;
  for (int activity = 0; text >> activity >> std::quoted(span.name) >> span.step >> span.begin >>
                         span.end >> span.bytes;) {
    span.activity = static_cast<Activity>(activity);
    spans.push_back(span);
  }
  return spans;
}

void send_to_rank_zero(ProcessGroup& group, const std::string& text) {
  Tensor bytes = Tensor::empty({std::ssize(text)}, {DType::uint8});
  std::ranges::copy(text, bytes.mutable_data<uint8_t>());
  group.send(Tensor::from<int64_t>({bytes.numel()}), 0).wait();
  group.send(bytes, 0).wait();
}

std::string receive_from(ProcessGroup& group, int peer) {
  const Tensor size = Tensor::empty({1}, {DType::int64});
  group.receive(size, peer).wait();
  const Tensor bytes = Tensor::empty({size.item<int64_t>()}, {DType::uint8});
  group.receive(bytes, peer).wait();
  return {bytes.data<uint8_t>(), bytes.data<uint8_t>() + bytes.numel()};
}

void shift(std::vector<Span>& spans, double seconds) {
  for (Span& span : spans) {
    span.begin += seconds;
    span.end += seconds;
  }
}

}  // namespace

Trace gather_trace(ProcessGroup& group, std::vector<Span> spans) {
  if (group.rank() != 0) {
    shift(spans, ask_the_time(group));
    send_to_rank_zero(group, encode(spans));
    return {};
  }
  Trace trace;
  trace.spans_by_rank.push_back(std::move(spans));
  for (int peer = 1; peer < group.size(); ++peer) {
    tell_the_time(group, peer);
    trace.spans_by_rank.push_back(decode(receive_from(group, peer)));
  }
  double start = std::numeric_limits<double>::infinity();
  for (const std::vector<Span>& of_rank : trace.spans_by_rank) {
    for (const Span& span : of_rank) start = std::min(start, span.begin);
  }
  for (std::vector<Span>& of_rank : trace.spans_by_rank) shift(of_rank, -start);
  return trace;
}

}  // namespace lockstep::dist

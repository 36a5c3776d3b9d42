#include "explain/explanations.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include <fmt/ranges.h>

#include "lockstep/data/sampler.h"
#include "lockstep/dist/ddp.h"

#include "explain/bottleneck.h"
#include "text/format.h"

namespace lockstep::train {
namespace {

/// A piece of what --explain prints: a heading, with indented lines below it.
class Section {
 public:
  explicit Section(std::string heading) : text_(std::move(heading)) {}

  /// It is never broken.
  void line(const std::string& words) { text_ += "\n  " + words; }
  void row(const std::string& cells) { line("  " + cells); }

  void paragraph(const std::string& sentences, size_t indent = 2) {
    constexpr size_t width = 96;
    std::istringstream words(sentences);
    std::string filled;
    for (std::string word; words >> word; filled += word) {
      if (!filled.empty() && indent + filled.size() + 1 + word.size() > width) {
        text_ += "\n" + std::string(indent, ' ') + std::exchange(filled, {});
      }
      if (!filled.empty()) filled += ' ';
    }
    text_ += "\n" + std::string(indent, ' ') + filled;
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

std::string padding_in_words(const Sharding& sharding, int ranks, const std::string& rank) {
  if (sharding.left_out > 0) {
    return fmt::format("--drop-last leaves out the last {} of that order, so nothing is repeated.",
                       sharding.left_out);
  }
  const std::vector<int64_t>& repeats = sharding.repeated;
  if (repeats.empty()) return "That comes out even, so no padding repeats a sample.";
  std::vector<std::string> listed;
  for (size_t i = 0; i < std::min<size_t>(repeats.size(), most_listed); ++i)
    listed.push_back(
        fmt::format("sample {} on {} {}", repeats[i], rank, (sharding.samples + i) % ranks));
  return fmt::format(
      "A rank with fewer batches would leave the others waiting, so padding repeats {} from the "
      "start of that order: {}{}.",
      counted(std::ssize(repeats), "sample"), fmt::join(listed, ", "),
      repeats.size() > listed.size() ? ", and more" : "");
}

std::string bucket_sizes_in_words(const Options& options, int world_size) {
  const bool is_planned = std::isnan(options.bucket_mb);
  const bool shrinks =
      is_planned && options.sync == "overlap" && options.virtual_ranks.value_or(world_size) > 1;
  return fmt::format(
      "Gradients are averaged in buckets of up to {:g} MiB, filled from the last layer. The first "
      "holds at most 1 MiB, and a larger gradient has a bucket to itself.{}",
      is_planned ? dist::internal::most_planned_mb : options.bucket_mb,
      shrinks ? " They shrink to 1 MiB as backward nears its end, so that little is left to send."
              : "");
}

std::string sync_in_words(const Options& options, int world_size) {
  if (options.sync == "naive")
    return "With --sync naive, each parameter tensor's gradient is averaged by itself, after "
           "backward.";
  return fmt::format("{} With --sync {}.", bucket_sizes_in_words(options, world_size),
                     options.sync == "overlap"
                         ? "overlap, each leaves as soon as it is full and the one before is done, "
                           "while backward goes on"
                         : "bucketed, they leave after backward");
}

/// What the rank itself was doing when a collective began.
std::string moment_in_step(const dist::Span& collective, const std::vector<dist::Span>& spans) {
  const auto computes = [](const dist::Span& span) {
    return span.activity == dist::Activity::forward || span.activity == dist::Activity::backward;
  };
  const auto next = std::ranges::find_if(
      spans, [&](const dist::Span& span) { return computes(span) && span.end > collective.begin; });
  return next == spans.end() ? "after backward" : "in " + to_string(next->activity);
}

std::string as_sum(const WallTime& time) {
  const double step_ms = time.stepping * 1e3 / static_cast<double>(time.steps);
  return fmt::format("Wall time {:.3f} s = {}{:.3f} in {}{} + {:.3f} validating + {:.3f} saving",
                     time.starting + time.stepping + time.validating + time.saving,
                     time.starting > 0 ? fmt::format("{:.3f} starting + ", time.starting) : "",
                     time.stepping, counted(time.steps, "step"),
                     time.steps > 0 ? fmt::format(" of {:.2f} ms", step_ms) : "", time.validating,
                     time.saving);
}

}  // namespace

std::string explain_samples(const Sharding& sharding, int ranks,
                            const std::vector<std::string>& parts) {
  const int world_size = static_cast<int>(parts.size());
  constexpr int64_t samples_shown = 8;
  const std::string rank = ranks > world_size ? "virtual rank" : "rank";
  Section section("Who reads what");
  const std::string assignment =
      ranks == 1 ? "for the one rank"
                 : fmt::format("in the same way on every rank, and deals them to the {} like cards",
                               counted(ranks, rank));
  section.paragraph(fmt::format("Each epoch shuffles the {} anew, {}. In epoch {}:",
                                counted(sharding.samples, "sample"), assignment, sharding.epoch));
  for (int shard = 0; shard < std::min(ranks, most_listed); ++shard) {
    const std::vector<int64_t>& first = sharding.first_samples[shard];
    section.row(fmt::format(
        "{} {} reads {}: {}{}", rank, shard, counted(sharding.samples_per_rank, "sample"),
        fmt::join(first.begin(), first.begin() + std::min(samples_shown, std::ssize(first)), " "),
        sharding.samples_per_rank > samples_shown ? " ..." : ""));
  }
  if (ranks > most_listed) section.row(fmt::format("and {} more", ranks - most_listed));
  if (ranks > 1 || sharding.left_out > 0)
    section.paragraph(padding_in_words(sharding, ranks, rank));
  if (ranks == world_size) return section.text();
  section.paragraph("In each step, a rank plays its virtual ranks in turn:");
  for (int real = 0; real < std::min(world_size, most_listed); ++real)
    section.paragraph(fmt::format("rank {} plays {}", real, parts[real]), 4);
  return section.text();
}

std::string explain_validation(int64_t samples, int64_t batch_size, int world_size) {
  Section section("Who validates what");
  section.paragraph(fmt::format(
      "Nothing is padded or dropped: the set of {} is cut into batches of {}, which go to the "
      "ranks in turn. Counts and sums are added at the end.",
      counted(samples, "sample"), batch_size));
  for (int rank = 0; rank < std::min(world_size, most_listed); ++rank) {
    const data::ValidationSampler sampler(
        samples, {.batch_size = batch_size, .rank = rank, .world_size = world_size});
    section.row(fmt::format("rank {} scores {}", rank, counted(sampler.size(), "sample")));
  }
  if (world_size > most_listed) section.row(fmt::format("and {} more", world_size - most_listed));
  return section.text();
}

std::string explain_buckets(const std::vector<dist::BucketInfo>& buckets, const Options& options,
                            int world_size) {
  Section section("What is sent");
  section.paragraph(sync_in_words(options, world_size));
  int64_t bytes = 0;
  for (size_t number = 0; const dist::BucketInfo& bucket : buckets) {
    const std::string head = fmt::format("bucket {}: {}", number++, as_exact_size(bucket.bytes));
    bytes += bucket.bytes;
    if (bucket.parameters.size() == 1) {
      section.row(fmt::format("{}, {}", head, bucket.parameters.front()));
      continue;
    }
    section.row(
        fmt::format("{}, {}", head, counted(std::ssize(bucket.parameters), "parameter tensor")));
    section.paragraph(fmt::format("{}", fmt::join(bucket.parameters, ", ")), 6);
  }
  section.paragraph(
      "In a bucket, each gradient is padded to a multiple of 256 bytes. The last is followed by a "
      "flag for each parameter tensor, which says whether its gradient was computed.");
  if (const auto compress = options.get<std::string>("compress"); compress != "none") {
    section.paragraph(compress == "bf16"
                          ? "With --compress bf16, a bucket travels at half that size."
                          : "With --compress powersgd, a bucket travels as the thin factors of its "
                            "matrices, in two small all-reduces.");
  }
  if (buckets.size() == 1 && options.sync == "overlap" && world_size > 1) {
    section.paragraph(
        "A single bucket is full only when backward ends, so nothing overlaps. A smaller "
        "--bucket-mb makes several.");
  }
  section.paragraph(
      world_size == 1
          ? "One rank has nobody to send them to. Start two with: lockstep launch -n 2 -- ..."
          : fmt::format("In all, {} are averaged in each step.", as_exact_size(bytes)));
  if (world_size > 1 && options.get<bool>("shard-optimizer")) {
    section.paragraph(
        "With --shard-optimizer, the ranks then gather the weights that each has updated.");
  }
  return section.text();
}

std::string explain_collectives(const std::vector<dist::Span>& spans, int64_t print_freq) {
  Section section(fmt::format("The collectives of step {}, on rank 0", spans.front().step));
  section.row(
      fmt::format("{:>3}  {:>9}  {:>9}  {:<14}  {}", "", "at ms", "for ms", "begins", "call"));
  for (int number = 0; const dist::Span& span : spans) {
    if (span.activity != dist::Activity::collective) continue;
    section.row(fmt::format("{:>3}  {:>9.2f}  {:>9.2f}  {:<14}  {}", ++number,
                            (span.begin - spans.front().begin) * 1e3, (span.end - span.begin) * 1e3,
                            moment_in_step(span, spans), span.name));
  }
  section.paragraph(fmt::format(
      "Small ones run between steps too: every {} to log the loss, and a few times a second to ask "
      "whether any rank got a signal.",
      print_freq == 1 ? "step" : counted(print_freq, "step")));
  return section.text();
}

std::string explain_epoch(int64_t epoch, const EpochProfile& profile, const WallTime& time,
                          const std::string& link) {
  Section section(fmt::format("Where the time of epoch {} went, in seconds{}", epoch,
                              link.empty() ? "" : ", on a " + link));
  section.row(fmt::format("{:>4}  {:>8}  {:>8}  {:>13}  {:>8}  {:>8}  {:>8}", "rank", "data",
                          "compute", "communication", "waiting", "other", "total"));
  for (int rank = 0; const TimeSplit& split : profile.time_by_rank) {
    section.row(fmt::format("{:>4}  {:>8.3f}  {:>8.3f}  {:>13.3f}  {:>8.3f}  {:>8.3f}  {:>8.3f}",
                            rank++, split.data, split.compute, split.communication, split.waiting,
                            split.other, split.total()));
  }
  if (profile.time_by_rank.size() > 1) {
    section.paragraph(straggler_in_words(profile.time_by_rank));
    section.paragraph(fmt::format("Rank 0 sent {} in a step. {}",
                                  as_exact_size(std::llround(profile.bytes_sent_per_step)),
                                  profile.link_advice));
  }
  section.line(as_sum(time));
  return section.text();
}

std::string explain_run(const WallTime& time) {
  Section section("Where the time of the run went");
  section.line(as_sum(time));
  return section.text();
}

}  // namespace lockstep::train

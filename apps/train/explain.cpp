#include "train/explain.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include <fmt/ranges.h>

#include "train/console.h"

namespace lockstep::train {
namespace {

constexpr int most_listed = 16;

class Section {
 public:
  explicit Section(const std::string& heading) : text_("\n" + heading + "\n") {}

  /// A row of a table.
  void row(const std::string& line) { text_ += "    " + line + "\n"; }

  void paragraph(const std::string& sentences, size_t indent = 2) {
    constexpr size_t width = 88;
    std::istringstream words(sentences);
    std::string line;
    for (std::string word; words >> word; line += word) {
      if (!line.empty() && indent + line.size() + 1 + word.size() > width) {
        text_ += std::string(indent, ' ') + std::exchange(line, {}) + "\n";
      }
      if (!line.empty()) line += ' ';
    }
    text_ += std::string(indent, ' ') + line + "\n";
  }

  /// The console ends the last line.
  std::string text() const { return text_.substr(0, text_.size() - 1); }

 private:
  std::string text_;
};

std::string as_size(int64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  if (bytes < 1 << 10) return fmt::format("{} bytes", bytes);
  return bytes < 1 << 20 ? fmt::format("{} bytes ({:.1f} KiB)", bytes, amount / (1 << 10))
                         : fmt::format("{} bytes ({:.1f} MiB)", bytes, amount / (1 << 20));
}

std::string padding_in_words(const Sharding& sharding, const std::string& rank) {
  if (sharding.left_out() > 0) {
    return fmt::format("--drop-last leaves out the last {} of that order, so nothing is repeated.",
                       sharding.left_out());
  }
  const std::vector<Sharding::Repeat> repeats = sharding.repeats();
  if (repeats.empty()) return "That comes out even, so no padding repeats a sample.";
  std::vector<std::string> listed;
  for (size_t i = 0; i < std::min<size_t>(repeats.size(), most_listed); ++i)
    listed.push_back(fmt::format("sample {} on {} {}", repeats[i].sample, rank, repeats[i].rank));
  return fmt::format(
      "A rank with fewer batches would leave the others waiting, so padding repeats {} from the "
      "start of that order: {}{}.",
      counted(std::ssize(repeats), "sample"), fmt::join(listed, ", "),
      repeats.size() > listed.size() ? ", and more" : "");
}

std::string sync_in_words(const Config& config) {
  if (config.sync == "naive")
    return "With --sync naive, each parameter is averaged by itself, after backward.";
  return fmt::format(
      "Gradients are averaged in buckets of up to {:g} MiB, filled from the last layer, and the "
      "first is kept small. With --sync {}.",
      config.bucket_mb,
      config.sync == "overlap" ? "overlap, each leaves when it is full, while backward goes on"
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

/// One whose own work takes a twentieth of the time longer than that of the middle rank.
std::string straggler_in_words(const std::vector<TimeSplit>& by_rank) {
  std::vector<TimeSplit> sorted = by_rank;
  std::ranges::sort(sorted, {}, &TimeSplit::busy);
  const TimeSplit& usual = sorted[(sorted.size() - 1) / 2];
  const auto slowest = std::ranges::max_element(by_rank, {}, &TimeSplit::busy);
  const double lag = slowest->busy() - usual.busy();
  if (lag < slowest->total() / 20) {
    return "No straggler: no rank is behind by 5% of the time. Waiting that is spread evenly comes "
           "from ranks being late in turns.";
  }
  const bool is_loading = slowest->data - usual.data > slowest->compute - usual.compute;
  return fmt::format(
      "The straggler is rank {}: its own work took {:.3f} s longer than the middle rank's, mostly "
      "in {}. The others wait for it.",
      slowest - by_rank.begin(), lag, is_loading ? "loading data" : "computing");
}

}  // namespace

std::string explain_samples(const Sharding& sharding, int world_size) {
  constexpr int64_t samples_shown = 8;
  const std::string rank = sharding.ranks() > world_size ? "virtual rank" : "rank";
  Section section("Who reads what");
  section.paragraph(fmt::format(
      sharding.ranks() == 1
          ? fmt::runtime(
                "Each epoch shuffles the {0} samples anew, for the one rank. In epoch {2}:")
          : fmt::runtime("Each epoch shuffles the {0} samples anew, in the same way on every rank, "
                         "and deals them to the {1} like cards. In epoch {2}:"),
      sharding.samples(), counted(sharding.ranks(), rank), sharding.epoch() + 1));
  for (int shard = 0; shard < std::min(sharding.ranks(), most_listed); ++shard) {
    section.row(fmt::format("{} {} reads {}: {}{}", rank, shard,
                            counted(sharding.samples_per_rank(), "sample"),
                            fmt::join(sharding.first_samples_of(shard, samples_shown), " "),
                            sharding.samples_per_rank() > samples_shown ? " ..." : ""));
  }
  if (sharding.ranks() > most_listed)
    section.row(fmt::format("and {} more", sharding.ranks() - most_listed));
  if (sharding.ranks() > 1 || sharding.left_out() > 0)
    section.paragraph(padding_in_words(sharding, rank));
  if (sharding.ranks() > world_size)
    section.paragraph("In each step, a process plays its share of the virtual ranks in turn.");
  return section.text();
}

std::string explain_validation(int64_t samples, int64_t batch_size, int world_size) {
  Section section("Who validates what");
  section.paragraph(fmt::format(
      "Nothing is padded or dropped: the {} samples are cut into batches of {}, which go to the "
      "ranks in turn. Counts and sums are added at the end.",
      samples, batch_size));
  for (int rank = 0; rank < std::min(world_size, most_listed); ++rank) {
    const data::ValidationSampler sampler(
        samples, {.batch_size = batch_size, .rank = rank, .world_size = world_size});
    section.row(fmt::format("rank {} scores {}", rank, counted(sampler.size(), "sample")));
  }
  if (world_size > most_listed) section.row(fmt::format("and {} more", world_size - most_listed));
  return section.text();
}

std::string explain_buckets(const std::vector<dist::BucketInfo>& buckets, const Config& config,
                            int world_size) {
  Section section("What is sent");
  section.paragraph(sync_in_words(config));
  int64_t bytes = 0;
  for (size_t number = 0; const dist::BucketInfo& bucket : buckets) {
    const std::string head = fmt::format("bucket {}: {}", number++, as_size(bucket.bytes));
    bytes += bucket.bytes;
    if (bucket.parameters.size() == 1) {
      section.row(fmt::format("{}, {}", head, bucket.parameters.front()));
      continue;
    }
    section.row(fmt::format("{}, {}", head, counted(std::ssize(bucket.parameters), "parameter")));
    section.paragraph(fmt::format("{}", fmt::join(bucket.parameters, ", ")), 6);
  }
  section.paragraph(
      world_size == 1
          ? "One rank has nobody to send them to. Start two with: lockstep launch -n 2 -- ..."
          : fmt::format("That is {} in each step, after which all ranks have the same gradients.",
                        as_size(bytes)));
  return section.text();
}

std::string explain_collectives(const std::vector<dist::Span>& spans, int64_t print_freq) {
  Section section(fmt::format("The collectives of step {}, on rank 0", spans.front().step));
  section.row(
      fmt::format("{:>3}  {:>9}  {:>9}  {:<14}  {}", "", "at ms", "for ms", "when", "call"));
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

std::string explain_time(const EpochTime& time, const std::string& link) {
  Section section(fmt::format("Where the time of epoch {} went, in seconds{}", time.epoch,
                              link.empty() ? "" : ", on a " + link));
  section.row(fmt::format("{:>4}  {:>8}  {:>8}  {:>13}  {:>8}  {:>8}  {:>8}", "rank", "data",
                          "compute", "communication", "waiting", "other", "total"));
  for (int rank = 0; const TimeSplit& split : time.by_rank) {
    section.row(fmt::format("{:>4}  {:>8.3f}  {:>8.3f}  {:>13.3f}  {:>8.3f}  {:>8.3f}  {:>8.3f}",
                            rank++, split.data, split.compute, split.communication, split.waiting,
                            split.other, split.total()));
  }
  if (time.by_rank.size() > 1) section.paragraph(straggler_in_words(time.by_rank));
  const double stepping = time.by_rank.front().total();
  section.paragraph(fmt::format(
      "Wall time {:.3f} s = {:.3f} in {}{} + {:.3f} validating + {:.3f} saving",
      stepping + time.validation + time.saving, stepping, counted(time.steps, "step"),
      time.steps == 0
          ? ""
          : fmt::format(" of {:.2f} ms", stepping * 1e3 / static_cast<double>(time.steps)),
      time.validation, time.saving));
  return section.text();
}

}  // namespace lockstep::train

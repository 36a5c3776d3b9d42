#include "explain/plan_text.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "explain/section.h"
#include "text/format.h"

namespace lockstep::train {
namespace {

constexpr int most_listed = 16;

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

std::string sync_in_words(const Options& options) {
  if (options.sync == "naive")
    return "With --sync naive, each parameter is averaged by itself, after backward.";
  return fmt::format(
      "Gradients are averaged in buckets of up to {:g} MiB, filled from the last layer. The first "
      "holds at most 1 MiB, and a larger parameter has a bucket to itself. With --sync {}.",
      options.bucket_mb,
      options.sync == "overlap"
          ? "overlap, each leaves as soon as it is full and the one before is done, "
            "while backward goes on"
          : "bucketed, they leave after backward");
}

}  // namespace

std::string explain_samples(const Sharding& sharding, const std::vector<std::string>& parts) {
  const int world_size = static_cast<int>(parts.size());
  constexpr int64_t samples_shown = 8;
  const std::string rank = sharding.ranks() > world_size ? "virtual rank" : "rank";
  Section section("Who reads what");
  const std::string dealing =
      sharding.ranks() == 1
          ? "for the one rank"
          : fmt::format("in the same way on every rank, and deals them to the {} like cards",
                        counted(sharding.ranks(), rank));
  section.paragraph(fmt::format(
      "Each epoch shuffles the {} anew, {}. In epoch {}:", counted(sharding.samples(), "sample"),
      dealing, sharding.epoch() + 1));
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
  if (sharding.ranks() == world_size) return section.text();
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
  section.paragraph(sync_in_words(options));
  int64_t bytes = 0;
  for (size_t number = 0; const dist::BucketInfo& bucket : buckets) {
    const std::string head = fmt::format("bucket {}: {}", number++, as_exact_size(bucket.bytes));
    bytes += bucket.bytes;
    if (bucket.parameters.size() == 1) {
      section.row(fmt::format("{}, {}", head, bucket.parameters.front()));
      continue;
    }
    section.row(fmt::format("{}, {}", head, counted(std::ssize(bucket.parameters), "parameter")));
    section.paragraph(fmt::format("{}", fmt::join(bucket.parameters, ", ")), 6);
  }
  section.paragraph(
      "In a bucket, each gradient is padded to a multiple of 256 bytes. One more small all-reduce "
      "says which parameters were used, and only a rank with an unused one waits for it.");
  if (buckets.size() == 1 && options.sync == "overlap" && world_size > 1) {
    section.paragraph(
        "A single bucket is full only when backward ends, so nothing overlaps. A smaller "
        "--bucket-mb makes several.");
  }
  section.paragraph(
      world_size == 1
          ? "One rank has nobody to send them to. Start two with: lockstep launch -n 2 -- ..."
          : fmt::format("In all, {} are averaged in each step.", as_exact_size(bytes)));
  return section.text();
}

}  // namespace lockstep::train

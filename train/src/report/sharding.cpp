#include <algorithm>
#include <span>

#include <fmt/ranges.h>

#include "report/sections.h"

namespace lockstep::train::report {
namespace {

constexpr size_t most_mapped_samples = 400;
constexpr size_t most_listed = 16;

/// Where the colours run out, the number alone tells the rank.
Colour colour_of_rank(size_t rank) {
  return rank < distinct_colours.size() ? distinct_colours[rank] : Colour{"#eceef1"};
}

std::string first_indices(const std::vector<int64_t>& indices, int64_t count) {
  const auto shown = std::span(indices).first(std::min(indices.size(), most_listed));
  return fmt::format("{}{}", fmt::join(shown, ", "), std::ssize(shown) < count ? ", …" : "");
}

std::string map_of_samples(const Sharding& plan) {
  const size_t shown = std::min(plan.rank_of_sample.size(), most_mapped_samples);
  size_t digits = 1;
  std::string cells;
  for (size_t sample = 0; sample < shown; ++sample) {
    const int64_t rank = plan.rank_of_sample[sample];
    const std::string label = rank < 0 ? "-" : std::to_string(rank);
    const Colour colour = rank < 0 ? Colour{"#fff"} : colour_of_rank(rank);
    const bool is_repeated = std::ranges::count(plan.repeated, sample) > 0;
    digits = std::max(digits, label.size());
    cells +=
        fmt::format(R"(<span title="sample {}"{} style="background:{};color:{}">{}</span>)", sample,
                    is_repeated ? R"( class="twice")" : "", colour.fill, colour.ink, label);
  }
  return fmt::format("<div class=\"map\" style=\"--cell:{}px\">{}</div>\n", 10 + 7 * digits,
                     cells) +
         note_on_first(shown, plan.samples, "sample");
}

std::string reading_order(const Sharding& plan, int64_t ranks, const std::string& rank_word) {
  std::vector<Cells> rows;
  for (size_t rank = 0; rank < std::min(plan.first_samples.size(), most_listed); ++rank) {
    rows.push_back({badge(std::to_string(rank), colour_of_rank(rank)),
                    first_indices(plan.first_samples[rank], plan.samples_per_rank)});
  }
  return table("samples", {"Rank", "Reads these samples, in this order"}, rows) +
         note_on_first(rows.size(), ranks, rank_word);
}

std::string leftovers(const Sharding& plan) {
  std::string text;
  if (!plan.repeated.empty()) {
    text += fmt::format(
        "To give all ranks equally many, the padding repeats {}: {}. In the map, a repeated sample "
        "has a frame. ",
        counted(std::ssize(plan.repeated), "sample", Digits::grouped),
        first_indices(plan.repeated, std::ssize(plan.repeated)));
  }
  if (plan.left_out > 0) {
    text += fmt::format("<code>--drop-last</code> leaves out {}. In the map, those have a dash.",
                        counted(plan.left_out, "sample", Digits::grouped));
  }
  return text.empty() ? "No sample is repeated, and none is left out." : text;
}

}  // namespace

std::string sharding(const Run& run) {
  if (!run.sharding) return "";
  const Sharding& plan = *run.sharding;
  const std::string rank_word = run.virtual_ranks > run.world_size ? "virtual rank" : "rank";
  const std::string caption = fmt::format(
      "Each square is a sample, in the order of the data set, with the {} that reads it in epoch "
      "{}. All ranks shuffle alike and then take turns, so they need no message to agree, and each "
      "epoch deals anew.",
      rank_word, grouped(plan.epoch));
  const std::string shares =
      fmt::format("Of {}, each {} reads {}, in batches of {}. {}",
                  counted(plan.samples, "sample", Digits::grouped), rank_word,
                  grouped(plan.samples_per_rank), grouped(plan.batch_size), leftovers(plan));
  const std::string draw =
      run.setting("balanced") == Text("true")
          ? " With <code>--balanced</code> these are the epoch's draws, in which pictures repeat."
          : "";
  return section("Which rank reads which sample", caption,
                 map_of_samples(plan) + paragraph(shares + draw) +
                     reading_order(plan, run.virtual_ranks, rank_word));
}

}  // namespace lockstep::train::report

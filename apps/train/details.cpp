#include "train/details.h"

#include <algorithm>
#include <map>
#include <utility>

#include "train/json.h"

namespace lockstep::train {
namespace {

constexpr int details_format = 1;

Json sharding_json(const Sharding& sharding, int64_t batch_size) {
  constexpr int most_ranks = 16;
  constexpr int64_t most_reads = 16;
  constexpr int64_t most_samples = 400;
  Json repeated = Json::array();
  for (const Sharding::Repeat& repeat : sharding.repeats()) repeated.push_back(repeat.sample);
  Json first_samples = Json::array();
  for (int rank = 0; rank < std::min(sharding.ranks(), most_ranks); ++rank)
    first_samples.push_back(sharding.first_samples_of(rank, most_reads));
  return {{"epoch", sharding.epoch() + 1},
          {"samples", sharding.samples()},
          {"samples_per_rank", sharding.samples_per_rank()},
          {"batch_size", batch_size},
          {"repeated", repeated},
          {"left_out", sharding.left_out()},
          {"first_samples", first_samples},
          {"rank_of_sample", sharding.readers_of_first(most_samples)}};
}

/// Only the cells that are not zero, as there may be thousands of classes.
Json confusion_json(const dist::ValidationResult& validation) {
  std::map<std::pair<int64_t, int64_t>, int64_t> counts;
  for (const dist::Prediction& sample : validation.predictions)
    ++counts[{sample.label, sample.predicted}];
  Json cells = Json::array();
  for (const auto& [cell, count] : counts) cells.push_back({cell.first, cell.second, count});
  return cells;
}

}  // namespace

std::string details_text(const Rank& rank, const Details& details,
                         const std::optional<dist::ValidationResult>& validation) {
  Json buckets = Json::array();
  for (const dist::BucketInfo& bucket : details.buckets)
    buckets.push_back({{"bytes", bucket.bytes}, {"parameters", bucket.parameters}});
  const std::string link = rank.link_label();
  const Json json = {
      {"format", details_format},
      {"app", rank.app.name},
      {"world_size", rank.group->size()},
      {"virtual_ranks", rank.virtual_ranks()},
      {"config", as_json(settings_of(rank.app, rank.config))},
      {"command", details.reproduction.command},
      {"caveats", details.reproduction.caveats},
      {"classes", rank.datasets.classes},
      {"simulated_link", link.empty() ? Json() : Json(link)},
      {"sharding",
       details.sharding ? sharding_json(*details.sharding, rank.config.batch_size) : Json()},
      {"buckets", buckets},
      {"confusion", validation ? confusion_json(*validation) : Json()}};
  return as_text(json) + "\n";
}

}  // namespace lockstep::train

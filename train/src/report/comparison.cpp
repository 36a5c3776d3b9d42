#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "report/sections.h"

namespace lockstep::train::report {
namespace {

constexpr size_t most_differences = 200;

Cells headings_for(const Runs& runs, std::string first) {
  Cells headings = {std::move(first)};
  for (size_t i = 0; i < runs.size(); ++i) headings.push_back(run_badge(i));
  return headings;
}

std::vector<Cells> rows_of_results(const Runs& runs) {
  std::vector<Cells> rows;
  const auto add_row = [&](const std::string& name, const auto& cell_of) {
    rows.push_back({name});
    for (const Run& run : runs) rows.back().push_back(cell_of(run));
  };
  for (const Metric& metric : main_metrics(runs)) {
    const auto has_it = [&](const Run& run) {
      return run.outcome.validation.of(metric).has_value();
    };
    if (std::ranges::none_of(runs, has_it)) continue;
    add_row(title_of(metric),
            [&](const Run& run) { return value_of(metric, run.outcome.validation); });
    const auto has_tta = [&](const Run& run) { return run.validation_tta.of(metric).has_value(); };
    if (std::ranges::none_of(runs, has_tta)) continue;
    add_row(title_of(metric) + with_tta,
            [&](const Run& run) { return value_of(metric, run.validation_tta); });
  }
  add_row("Validation loss", [](const Run& run) { return rounded(run.outcome.validation.loss); });
  add_row("Training loss", [](const Run& run) { return rounded(run.outcome.loss); });
  add_row(throughput_title(runs), [](const Run& run) {
    return rounded(run.outcome.images_per_second) +
           (run.simulated_link.empty() ? "" : "<br><small>simulated link</small>");
  });
  add_row("Steps", [](const Run& run) { return grouped(run.outcome.step); });
  const auto if_known = [](int64_t ranks) { return ranks > 0 ? grouped(ranks) : "–"; };
  add_row("Ranks", [&](const Run& run) { return if_known(run.world_size); });
  add_row("Virtual ranks", [&](const Run& run) { return if_known(run.virtual_ranks); });
  add_row("Weights hash", [](const Run& run) {
    const Text start(run.weights_sha256.bytes().substr(0, 8));
    return run.is_finished() ? fmt::format("<code>{}</code>", start) : "unfinished";
  });
  return rows;
}

std::string verdict_on_hashes(const Runs& runs) {
  std::map<std::string, Cells> runs_by_hash;
  size_t finished = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!runs[i].is_finished()) continue;
    runs_by_hash[runs[i].weights_sha256.bytes()].push_back(run_badge(i));
    ++finished;
  }
  if (finished < 2) return "The weights cannot be compared until two of the runs have finished.";
  if (runs_by_hash.size() == finished) return "<b>The weights differ</b>: no two hashes are equal.";
  if (runs_by_hash.size() == 1 && finished == runs.size()) {
    return "<b>The weights are the same, bit for bit</b>: all hashes are equal.";
  }
  Cells groups;
  for (const auto& [hash, badges] : runs_by_hash) {
    if (badges.size() > 1) groups.push_back(fmt::to_string(fmt::join(badges, " = ")));
  }
  return fmt::format("<b>Some have the same weights, bit for bit</b>: {}",
                     fmt::join(groups, " and "));
}

/// A run that has none of these settings on record differs from no other.
std::string differences_in(const Runs& runs, Settings Run::* kind, const std::string& title) {
  std::set<std::string> keys;
  for (const Run& run : runs) {
    for (const auto& [key, value] : run.*kind) keys.insert(key);
  }
  keys.erase("save_dir");

  std::vector<Cells> rows;
  for (const std::string& key : keys) {
    Cells row = {isolated(Text(key))};
    std::set<std::string> values;
    for (const Run& run : runs) {
      const Settings& settings = run.*kind;
      const Text value = settings.contains(key) ? settings.at(key) : Text("–");
      if (!settings.empty()) values.insert(value.bytes());
      row.push_back(settings.empty() ? "unknown"
                                     : isolated(value, key.ends_with("sha256") ? 12 : 60));
    }
    if (values.size() > 1) rows.push_back(row);
  }
  if (rows.empty()) return "";
  return table("settings", headings_for(runs, title), rows, most_differences, "difference");
}

}  // namespace

std::string run_badge(size_t index) {
  return badge(std::string(1, static_cast<char>('A' + index)), distinct_colours.at(index));
}

std::string run_title(const Runs& runs, size_t index) {
  return run_badge(index) + " " + isolated(runs[index].name);
}

std::string compared_results(const Runs& runs) {
  std::string key;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run& run = runs[i];
    const std::string link = run.simulated_link.empty() ? "" : " · " + isolated(run.simulated_link);
    key += paragraph(
        fmt::format("{} <small>{}{}</small>", run_title(runs, i), isolated(run.app), link));
  }
  return "<div class=\"key\">" + key + "</div>\n" +
         section("Results", verdict_on_hashes(runs),
                 table("results numbers", headings_for(runs, ""), rows_of_results(runs)));
}

std::string compared_settings(const Runs& runs) {
  const std::string tables = differences_in(runs, &Run::config, "Setting") +
                             differences_in(runs, &Run::environment, "Machine, build, data");
  return section("What differs",
                 tables.empty() ? "Nothing that is on record differs, but for the folder." : "",
                 tables);
}

std::string compared_commands(const Runs& runs) {
  std::string html;
  for (size_t i = 0; i < runs.size(); ++i) {
    html += fmt::format("<h3>{}</h3>\n{}", run_title(runs, i), command_and_hash(runs[i]));
  }
  return section("Run them again", "", html);
}

}  // namespace lockstep::train::report

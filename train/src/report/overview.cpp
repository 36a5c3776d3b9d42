#include <cmath>

#include "report/sections.h"

namespace lockstep::train::report {
namespace {

constexpr size_t most_settings = 200;
constexpr size_t most_caveats = 20;
constexpr size_t most_warnings = 20;

std::string headline_figure(std::string_view name, std::string_view value,
                            std::string_view remark = "") {
  return fmt::format("<div>{}<b>{}</b><small>{}</small></div>\n", name, value, remark);
}

std::string validation_figures(const Run& run, const Scores& scores, const std::string& suffix) {
  if (scores.samples == 0) return "";
  std::string html;
  for (const Metric& metric : main_metrics({&run, 1})) {
    const std::optional<double> value = scores.of(metric);
    if (!value) continue;
    const double correct = *value * static_cast<double>(scores.samples);
    html += headline_figure(
        title_of(metric) + suffix, value_of(metric, scores),
        metric.is_count()
            ? fmt::format("{} of {}", grouped(std::llround(correct)), grouped(scores.samples))
            : "");
  }
  const Metric* top5 = useful_top5(run);
  const std::string remark =
      top5 && scores.of(*top5)
          ? fmt::format("{} {}", top5->label.shortened(), value_of(*top5, scores))
          : "";
  return html + headline_figure("Validation loss" + suffix, rounded(scores.loss), remark);
}

std::string headline_figures(const Run& run) {
  const Record& outcome = run.outcome;
  std::string html = validation_figures(run, outcome.validation, "") +
                     validation_figures(run, run.validation_tta, with_tta);
  if (!std::isnan(outcome.loss)) {
    html += headline_figure("Training loss", rounded(outcome.loss),
                            run.is_finished() ? "in the last epoch" : "the latest");
  }
  if (!std::isnan(outcome.images_per_second)) {
    html += headline_figure(throughput_title({&run, 1}), rounded(outcome.images_per_second),
                            run.simulated_link.empty() ? "on all ranks" : "over a simulated link");
  }
  if (!run.is_evaluation()) {
    html +=
        headline_figure(run.is_finished() ? "Steps" : "Last logged step", grouped(outcome.step));
  }
  if (run.world_size > 0) {
    const bool has_virtual_ranks = run.virtual_ranks > run.world_size;
    html += headline_figure(
        "Ranks", grouped(run.world_size),
        has_virtual_ranks ? "as " + counted(run.virtual_ranks, "virtual rank") : "");
  }
  return fmt::format("<div class=\"figures\">\n{}</div>\n", html);
}

std::string subtitle(const Run& run) {
  std::string line;
  for (const Text& word : {run.app, run.setting("arch"), run.setting("dataset")}) {
    if (!word.empty()) line += (line.empty() ? "" : " · ") + isolated(word);
  }
  if (run.setting("dummy") == Text("true")) line += " · made-up data";
  if (run.is_evaluation()) line += " · evaluation only";
  return paragraph(line);
}

std::string collapsed_settings(std::string_view title, const Settings& settings) {
  if (settings.empty()) return "";
  std::vector<Cells> rows;
  for (const auto& [key, value] : settings)
    rows.push_back({isolated(Text(key)), isolated(value, 200)});
  return collapsed(title, table("settings", {"Name", "Value"}, rows, most_settings, "setting"));
}

}  // namespace

std::string overview(const Run& run) {
  std::string html = subtitle(run);
  if (!run.is_finished()) {
    html += warning(
        "This run is unfinished: it is still going on, was stopped, or has failed. The figures are "
        "the latest that it logged.");
  }
  if (!run.simulated_link.empty()) {
    html += warning(fmt::format("Times were measured over a {}, not over a real network.",
                                run.simulated_link.shortened()));
  }
  for (size_t i = 0; i < std::min(run.warnings.size(), most_warnings); ++i)
    html += warning(fmt::format("{}.", run.warnings[i].capitalised().shortened(1000)));
  html += note_on_first(most_warnings, run.warnings.size(), "warning") + headline_figures(run);
  if (run.reviewed.kind != Text("best") || run.epochs.empty() ||
      run.reviewed.step == run.epochs.back().step)
    return html;
  return html + note(fmt::format("These are the final weights' scores. The best weights are those "
                                 "of epoch {}, and have their own below.",
                                 run.reviewed.epoch));
}

std::string command_and_hash(const Run& run) {
  std::string html = run.command.empty()
                         ? note("The command is unknown, as the folder has no details.json.")
                         : fmt::format("<pre>{}</pre>\n", run.command.shortened(20'000));
  html += run.is_finished()
              ? fmt::format("<p class=\"note\">SHA-256 of the weights</p><pre>{}</pre>\n",
                            run.weights_sha256.shortened(64))
              : note("There is no hash of the weights until the run ends.");
  for (size_t i = 0; i < std::min(run.caveats.size(), most_caveats); ++i) {
    html += warning("It would give other weights. " + isolated(run.caveats[i], 1000));
  }
  return html + note_on_first(most_caveats, run.caveats.size(), "caveat");
}

std::string reproduction(const Run& run) {
  const std::string caption = fmt::format(
      "With the same data, the same build and the same kind of processor, this command gives {}.",
      run.is_evaluation() ? "the same scores" : "weights with the same hash");
  const bool is_promised = !run.command.empty() && run.caveats.empty() && run.is_finished();
  return section("Run it again", is_promised ? caption : "",
                 command_and_hash(run) + collapsed_settings("All settings", run.config) +
                     collapsed_settings("Machine, build and data", run.environment));
}

}  // namespace lockstep::train::report

#include "report/plain_step.h"

#include <charconv>

namespace lockstep::train::report {
namespace {

/// Removes `start` from the line if it is there, and one space after it.
bool take_start(std::string_view& line, std::string_view start) {
  if (!line.starts_with(start)) return false;
  line.remove_prefix(start.size());
  if (line.starts_with(' ')) line.remove_prefix(1);
  return true;
}

template <typename Number>
bool take_member(std::string_view& line, std::string_view key, Number& number) {
  std::string_view rest = line;
  if (!take_start(rest, ",") || !take_start(rest, key)) return false;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
  if (error != std::errc() || !(number >= 0 && number <= Number{1'000'000'000'000})) return false;
  line = rest.substr(static_cast<size_t>(end - rest.data()));
  return true;
}

}  // namespace

std::optional<Record> plain_step_in(std::string_view line) {
  Record step;
  const bool has_figures =
      take_start(line, R"({"kind":)") && take_start(line, R"("step")") &&
      take_member(line, R"("epoch":)", step.epoch) && take_member(line, R"("step":)", step.step) &&
      take_member(line, R"("lr":)", step.lr) && take_member(line, R"("loss":)", step.loss) &&
      take_member(line, R"("images_per_second":)", step.images_per_second);
  double unused = 0;
  for (const char* key : {R"("loss_scale":)", R"("skipped_steps":)"})
    take_member(line, key, unused);
  return has_figures && line == "}" ? std::optional(step) : std::nullopt;
}

}  // namespace lockstep::train::report

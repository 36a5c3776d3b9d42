#include "options/parser.h"

#include <algorithm>

#include "lockstep/internal/check.h"

namespace lockstep::train {
namespace {

std::string placeholder_of(const Flag& flag) {
  if (!flag.accepts.placeholder.empty()) return flag.accepts.placeholder;
  if (!flag.accepts.choices.empty()) return fmt::format("{}", fmt::join(flag.accepts.choices, "|"));
  if (std::holds_alternative<int64_t>(type_of(flag))) return "N";
  return std::holds_alternative<double>(type_of(flag)) ? "X" : "TEXT";
}

}  // namespace

CLI::Option* declare(CLI::App& parser, const Flag& flag, const Value& usual,
                     const std::function<void(const std::string&)>& on_text) {
  std::string spellings;
  for (const std::string& name : names_of(flag))
    spellings += (name.size() == 1 ? ",-" : ",--") + name;
  spellings.erase(0, 1);
  const bool shows_usual = usual != Value() && usual != Value(false);
  const std::string help = flag.help + (shows_usual ? " [" + to_string(usual) + "]" : "");
  if (std::holds_alternative<bool>(type_of(flag)))
    return parser.add_flag(spellings, help)->each(on_text)->group(flag.group);
  return parser.add_option_function<std::string>(spellings, on_text, help)
      ->type_name(placeholder_of(flag))
      ->take_last()
      ->group(flag.group);
}

bool parse_arguments(CLI::App& parser, std::vector<std::string> arguments) {
  for (std::string& argument : arguments) {
    if (argument == "--") break;
    if (argument.starts_with("--"))
      std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
  }
  std::ranges::reverse(arguments);  // CLI11 takes them from the back.
  try {
    parser.parse(arguments);
    return true;
  } catch (const CLI::Success& help_or_version) {
    parser.exit(help_or_version);
    return false;
  } catch (const CLI::ParseError& error) {
    internal::reject("{}; see --help", error.what());
  }
}

}  // namespace lockstep::train

#include "options/parser.h"

#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

#include "options/suggestions.h"
#include "options/task_options.h"

namespace lockstep::train {
namespace {

std::string placeholder_of(const Flag& flag) {
  if (!flag.accepts.placeholder.empty()) return flag.accepts.placeholder;
  if (!flag.accepts.choices.empty()) return fmt::format("{}", fmt::join(flag.accepts.choices, "|"));
  if (std::holds_alternative<int64_t>(type_of(flag))) return "N";
  return std::holds_alternative<double>(type_of(flag)) ? "X" : "TEXT";
}

std::string spellings_of(const Flag& flag) {
  std::string spellings;
  for (const std::string& name : names_of(flag))
    spellings += (name.size() == 1 ? ",-" : ",--") + name;
  return spellings.substr(1);
}

Value checked_value(const Flag& flag, std::string text) {
  const Value type = type_of(flag);
  if (std::holds_alternative<std::string>(type) && flag.accepts.choices.empty()) return text;
  // CLI11 knows more spellings: 1 and no for a switch, or 0x10 for a number.
  if (bool is_on = false; type == Value(false) && CLI::detail::lexical_cast(text, is_on))
    return is_on;
  const bool is_decimal = text.find_first_not_of("+-0123456789") == std::string::npos;
  if (int64_t whole = 0;
      type == Value(whole) && !is_decimal && CLI::detail::lexical_cast(text, whole))
    text = std::to_string(whole);
  try {
    return parse_value(flag, text);
  } catch (const InputError& error) {
    internal::reject("--{}: {}", name_of(flag), error.what());
  }
}

/// The parser, and then each subcommand that it has met.
std::vector<const CLI::App*> commands_of(const CLI::App& parser) {
  std::vector<const CLI::App*> commands = {&parser};
  while (!commands.back()->get_subcommands().empty())
    commands.push_back(commands.back()->get_subcommands().front());
  return commands;
}

/// In the order in which they were typed. Some versions of CLI11 list them backwards.
void refuse_surplus_words(const CLI::App& command) {
  std::vector<std::string> words = command.remaining();
  if (const auto mark = std::ranges::find(words, "--"); mark != words.end()) words.erase(mark);
  if (words.empty() || command.get_prefix_command()) return;
  internal::reject("The following argument{} not expected: {}; see --help",
                   words.size() == 1 ? " was" : "s were",
                   internal::escape_controls(fmt::format("{}", fmt::join(words, " "))));
}

}  // namespace

CLI::Option* declare(CLI::App& parser, const Flag& flag, const Value& usual,
                     const std::function<void(const std::string&)>& on_text) {
  const std::string spellings = spellings_of(flag);
  const bool shows_usual = usual != Value() && usual != Value(false);
  const std::string help = flag.help + (shows_usual ? " [" + to_string(usual) + "]" : "");
  if (std::holds_alternative<bool>(type_of(flag)))
    return parser.add_flag(spellings, help)->each(on_text)->group(flag.group);
  return parser.add_option_function<std::string>(spellings, on_text, help)
      ->type_name(placeholder_of(flag))
      ->take_last()
      ->group(flag.group);
}

CLI::Option* bind_flag(CLI::App& parser, const Flag& flag, const Value& usual,
                       const std::function<void(const Value&)>& on_value) {
  const auto is_too_small = [&]<typename T>(const T& content) {
    if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(content) < flag.accepts.least;
    return false;
  };
  const bool is_hidden = usual == Value(std::string()) || std::visit(is_too_small, usual);
  CLI::Option* option =
      declare(parser, flag, is_hidden ? Value() : usual,
              [flag, on_value](const std::string& text) { on_value(checked_value(flag, text)); });
  if (type_of(flag) != Value(false)) option->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  return option->group(parser.option_defaults()->get_group());
}

CLI::Option* bind_list(CLI::App& parser, const Flag& flag,
                       const std::function<void(const Value&)>& on_each) {
  using Texts = std::vector<std::string>;
  const auto take = [flag, on_each](const Texts& texts) {
    for (const std::string& text : texts) on_each(checked_value(flag, text));
  };
  return parser.add_option_function<Texts>(spellings_of(flag), take, flag.help)
      ->type_name(placeholder_of(flag));
}

CLI::Option* bind_general_flag(CLI::App& parser, Options& options, const std::string& name,
                               const Value& usual) {
  const auto flag = std::ranges::find(general_flags(), name, name_of);
  internal::require(flag != general_flags().end(), "the trainer has no flag --{}", name);
  return bind_flag(parser, *flag, usual == Value() ? value_of(*flag, options) : usual,
                   [flag, &options](const Value& value) { set_value(*flag, options, value); });
}

void refuse_unknown_flag(const CLI::App& parser) {
  for (const std::string& word : parser.remaining()) {
    if (parser.get_prefix_command() && !word.starts_with('-')) return;  // The rest is a program's.
    if (!word.starts_with('-') || word == "--") continue;
    std::vector<std::string> known;
    for (const CLI::Option* option : parser.get_options())
      known.insert(known.end(), option->get_lnames().begin(), option->get_lnames().end());
    const std::string flag = word.substr(0, word.find('='));
    const std::string meant = suggest_flag(flag.substr(flag.starts_with("--") ? 2 : 1), known);
    internal::reject("unknown flag {}; {}", internal::escape_controls(flag),
                     meant.empty() ? "see --help" : "did you mean --" + meant + "?");
  }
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
    // It may have hidden the flags after it.
    for (const CLI::App* command : commands_of(parser)) refuse_unknown_flag(*command);
    if (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr) {
      for (const CLI::App* command : commands_of(parser)) refuse_surplus_words(*command);
    }
    internal::reject("{}; see --help", error.what());
  }
}

}  // namespace lockstep::train

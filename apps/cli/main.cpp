#include <algorithm>
#include <exception>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/version.h"

#include "affinity.h"
#include "data/check.h"
#include "doctor/collective_rank.h"
#include "doctor/doctor.h"
#include "launch/launch.h"
#include "outcome.h"

namespace lockstep::cli {
namespace {

using Arguments = std::vector<std::string>;

/// What the parser gets: the arguments before any "--", with "-" for "_" in the names of flags.
Arguments own_arguments(const Arguments& all) {
  Arguments own(all.begin(), std::ranges::find(all, "--"));
  for (std::string& argument : own) {
    if (!argument.starts_with("--")) continue;
    std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
  }
  return own;
}

/// PROGRAM and its arguments, as typed. They follow "--", or start at the first word that is no
/// flag.
Arguments trailing_command(const CLI::App& parser, const Arguments& all) {
  auto start = std::ranges::find(all, "--");
  if (const Arguments unparsed = parser.remaining(); !unparsed.empty()) {
    if (unparsed.front().starts_with('-')) internal::reject("unknown flag {}", unparsed.front());
    start -= std::ssize(unparsed);
  } else if (start != all.end()) {
    ++start;
  }
  if (start == all.end()) internal::reject("no program to start: lockstep launch -n N -- PROGRAM");
  return {start, all.end()};
}

void add_launch(CLI::App& app, const Arguments& arguments, Outcome& outcome) {
  const auto options = std::make_shared<LaunchOptions>();
  CLI::App* parser = app.add_subcommand("launch", "Run a program as N ranks on this machine");
  parser->prefix_command()->footer(
      "The program and its arguments follow the flags:\n"
      "  lockstep launch -n 2 -- train_mnist DATA --epochs 3");
  parser->add_option("-n,--np,--nproc-per-node", options->ranks, "The number of ranks")
      ->required()
      ->option_text("N")
      ->check(CLI::Range(1, max_ranks));
  parser->callback([&arguments, &outcome, parser, options] {
    options->command = trailing_command(*parser, arguments);
    outcome = launch(*options);
  });
}

void add_data(CLI::App& app, Outcome& outcome) {
  const auto options = std::make_shared<DataOptions>();
  CLI::App* parser = app.add_subcommand("data", "Check folders of pictures before training");
  parser->add_option("DATA,--data", options->root, "The folder above train and val")->required();
  parser->add_option("--sheet", options->sheet, "The PNG file for augmented samples")
      ->capture_default_str();
  parser->add_option("-j,--workers", options->workers, "Threads; by default, one for each core")
      ->check(CLI::Range(0, 1024));
  parser->add_flag("--exif-orientation", options->pictures.exif_orientation,
                   "Turn photos as their EXIF data asks");
  parser->callback([&outcome, options] { outcome = check_data(*options); });
}

void add_doctor(CLI::App& app, Outcome& outcome) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App* parser = app.add_subcommand("doctor", "Check this machine's CPU, GPUs and libraries");
  parser->add_flag("--skip-collectives", options->skip_collectives, "Start no other process");
  parser->callback([&outcome, options] { outcome = doctor(*options); });

  // The doctor starts its ranks with this. The empty group keeps it out of the help.
  const auto trial = std::make_shared<TrialRank>();
  CLI::App* rank = app.add_subcommand("doctor-rank")->group("");
  rank->add_option("folder", trial->folder)->required();
  rank->add_flag("--gpu", trial->on_gpu);
  rank->add_flag("--nccl", trial->over_nccl);
  rank->callback([trial] { run_trial_rank(*trial); });
}

Outcome run(const Arguments& arguments) {
  Outcome outcome;
  CLI::App app("Tools for data-parallel training with Lockstep", "lockstep");
  app.set_version_flag("--version", "lockstep " + version(), "Print the version and exit");
  app.require_subcommand(0, 1);
  add_launch(app, arguments, outcome);
  add_data(app, outcome);
  add_doctor(app, outcome);

  Arguments stack = own_arguments(arguments);
  std::ranges::reverse(stack);  // CLI11 takes them from the back.
  try {
    app.parse(stack);
  } catch (const CLI::Success& help_or_version) {
    return {.status = app.exit(help_or_version)};
  } catch (const CLI::ParseError& error) {
    internal::reject("{} (see --help)", error.what());
  }
  if (app.get_subcommands().empty()) internal::reject("a subcommand is required (see --help)");
  return outcome;
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) {
  namespace cli = lockstep::cli;
  cli::restore_affinity();
  cli::Outcome outcome;
  try {
    outcome = cli::run({argv + 1, argv + argc});
  } catch (const lockstep::InputError& error) {
    outcome = {.status = cli::status_bad_input, .cause = error.what()};
  } catch (const std::exception& error) {
    outcome = {.status = cli::status_failed, .cause = error.what()};
  }
  if (outcome.status != 0) std::cerr << "lockstep: " + outcome.cause + "\n";
  return outcome.status;
}

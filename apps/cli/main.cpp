#include <algorithm>
#include <cstdio>
#include <exception>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/tensor/version.h"

#include "bench/flags.h"
#include "data/check.h"
#include "doctor/collective_rank.h"
#include "doctor/doctor.h"
#include "launch/launch.h"
#include "launch/outcome.h"
#include "predict/predict.h"
#include "report/report.h"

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

void refuse_unknown_flag(const CLI::App& parser) {
  const Arguments unparsed = parser.remaining();
  if (!unparsed.empty() && unparsed.front().starts_with('-'))
    internal::reject("unknown flag {}", unparsed.front());
}

/// PROGRAM and its arguments, as typed. They follow "--", or start at the first word that is no
/// flag.
Arguments trailing_command(const CLI::App& parser, const Arguments& all) {
  refuse_unknown_flag(parser);
  auto start = std::ranges::find(all, "--");
  if (const Arguments unparsed = parser.remaining(); !unparsed.empty()) {
    start -= std::ssize(unparsed);
  } else if (start != all.end()) {
    ++start;
  }
  if (start == all.end()) internal::reject("no program to start: lockstep launch -n N -- PROGRAM");
  return {start, all.end()};
}

void add_launch(CLI::App& app, const Arguments& arguments, train::Outcome& outcome) {
  const auto options = std::make_shared<train::LaunchOptions>();
  CLI::App* parser = app.add_subcommand("launch", "Run a program as N ranks on this machine");
  parser->prefix_command()->footer(
      "The program and its arguments follow the flags:\n"
      "  lockstep launch -n 2 -- train_mnist DATA --epochs 3");
  parser
      ->add_option("-n,--np,--nproc-per-node", options->ranks,
                   "The number of ranks on this machine")
      ->required()
      ->option_text("N")
      ->check(CLI::Range(1, train::max_ranks));
  const auto add_number = [&](const char* flag, auto& value, const char* text, int min, int max,
                              const char* help) {
    return parser->add_option(flag, value, help)->option_text(text)->check(CLI::Range(min, max));
  };
  add_number("--nnodes", options->nodes, "M", 1, train::max_nodes,
             "The number of machines, each with a launcher and N ranks (default 1)");
  add_number("--node-rank", options->node_rank, "I", 0, train::max_nodes - 1,
             "This machine's number, from 0 to M - 1");
  // Given the optional itself, CLI11 2.7 would take an empty address for none.
  const auto set_address = [options](const std::string& host) { options->master_address = host; };
  parser->add_option_function<std::string>("--master-addr", set_address, "The address of node 0")
      ->option_text("HOST");
  add_number("--master-port", options->master_port, "PORT", 1, 65535,
             "Rank 0's port (default: a free one, or 29500 on several machines)");
  CLI::Option* restarts = add_number("--max-restarts", options->max_restarts, "K", 0, 1'000'000,
                                     "Start a failed job again, up to K times (default 0)");
  add_number("--restart-delay", options->restart_delay_seconds, "SECONDS", 0, 86'400,
             "The pause before a restart (default 0, or 5 on several machines)")
      ->needs(restarts);
  add_number("--stop-timeout", options->stop_timeout_seconds, "SECONDS", 0, 86'400,
             "How long ranks may take to stop on a signal (default 60)");
  parser->callback([&arguments, &outcome, parser, options] {
    options->command = trailing_command(*parser, arguments);
    outcome = train::launch(*options);
  });
}

void add_data(CLI::App& app, train::Outcome& outcome) {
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

void add_doctor(CLI::App& app, train::Outcome& outcome) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App* parser = app.add_subcommand("doctor", "Check this machine's CPU, GPUs and libraries");
  parser->add_flag("--skip-operations", options->skip_operations, "Compare no operation");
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

void add_predict(CLI::App& app, train::Outcome& outcome) {
  const auto options = std::make_shared<PredictOptions>();
  CLI::App* parser = app.add_subcommand("predict", "Print the likeliest classes of pictures");
  parser->add_option("MODEL", options->model, "Weights, a checkpoint, or the folder of a run")
      ->required();
  parser->add_option("PICTURE", options->pictures, "The files to classify")->required();
  parser->add_option("--top", options->top, "Classes to show for each [5]")
      ->option_text("K")
      ->check(CLI::Range(1, 1'000'000'000));
  parser->add_option("--classes", options->classes_file, "Class names, one to a line")
      ->option_text("FILE");
  parser->add_flag("--json", options->json, "Print a line of JSON for each picture");
  parser->add_flag("--exif-orientation", options->exif_orientation,
                   "Turn photos the way that their EXIF tag says");
  parser->callback([&outcome, options] { outcome = predict(*options); });
}

void add_report(CLI::App& app) {
  const auto folders = std::make_shared<Arguments>();
  const auto output = std::make_shared<std::string>();
  CLI::App* parser = app.add_subcommand("report", "Draw a run as a web page, or compare several");
  parser->add_option("DIR", *folders, "The folders of one run or more")
      ->option_text("...")
      ->required();
  parser
      ->add_option("-o,--output", *output, "By default DIR/report.html; for several, ./report.html")
      ->option_text("FILE");
  parser->callback([folders, output] {
    const std::string page =
        train::report::write_report({folders->begin(), folders->end()}, *output);
    std::cout << "the report is in " + internal::escape_controls(page) + "\n";
  });
}

train::Outcome run(const Arguments& arguments) {
  train::Outcome outcome;
  CLI::App app("Tools for data-parallel training with Lockstep", "lockstep");
  app.set_version_flag("--version", "lockstep " + version(), "Print the version and exit");
  app.require_subcommand(0, 1);
  add_launch(app, arguments, outcome);
  add_data(app, outcome);
  add_doctor(app, outcome);
  add_predict(app, outcome);
  add_report(app);
  bench::add_subcommands(app, outcome);

  Arguments stack = own_arguments(arguments);
  std::ranges::reverse(stack);  // CLI11 takes them from the back.
  try {
    app.parse(stack);
  } catch (const CLI::Success& help_or_version) {
    return {.status = app.exit(help_or_version)};
  } catch (const CLI::ParseError& error) {
    refuse_unknown_flag(*app.get_subcommand("launch"));  // It may have hidden the flags after it.
    internal::reject("{} (see --help)", error.what());
  }
  // A launcher's result is its job's, whoever reads the output.
  if (!app.got_subcommand("launch") && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
    internal::fail("cannot write to standard output");
  }
  if (app.get_subcommands().empty()) internal::reject("a subcommand is required (see --help)");
  return outcome;
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) {
  namespace cli = lockstep::cli;
  lockstep::train::Outcome outcome;
  try {
    outcome = cli::run({argv + 1, argv + argc});
  } catch (const lockstep::InputError& error) {
    outcome = {.status = lockstep::train::status_bad_input, .cause = error.what()};
  } catch (const std::exception& error) {
    outcome = {.status = lockstep::train::status_failed, .cause = error.what()};
  }
  if (outcome.status != 0) std::cerr << "lockstep: " + outcome.cause + "\n";
  return outcome.status;
}

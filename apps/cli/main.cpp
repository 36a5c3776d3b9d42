#include <algorithm>
#include <cstdio>
#include <exception>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/version.h"

#include "bench/bench.h"
#include "commands.h"
#include "launch/launch.h"
#include "launch/output.h"
#include "options/parser.h"

namespace lockstep::cli {
namespace {

using Arguments = std::vector<std::string>;
using train::bind_flag;

constexpr const char* exif_help = "Turn photos the way that their EXIF tag says";

/// PROGRAM and its arguments, as typed. They follow "--", or start at the first word that is no
/// flag.
Arguments trailing_command(const CLI::App& parser, const Arguments& all) {
  train::refuse_unknown_flag(parser);
  auto start = std::ranges::find(all, "--");
  if (const Arguments unparsed = parser.remaining(); !unparsed.empty()) {
    start -= std::ssize(unparsed);
  } else if (start != all.end()) {
    ++start;
  }
  if (start == all.end()) internal::reject("no program to start: lockstep launch -n N -- PROGRAM");
  return {start, all.end()};
}

void add_device(Arguments& command, const std::string& device) {
  const auto is_device = [](const std::string& word) {
    return word == "--device" || word.starts_with("--device=");
  };
  const auto own = std::ranges::find_if(command, is_device);
  if (own == command.end()) {
    command.insert(std::ranges::find(command, "--"), {"--device", device});
  } else if (*own != "--device=" + device && (own + 1 == command.end() || own[1] != device)) {
    internal::reject("--device {} contradicts the program's own --device", device);
  }
}

void add_launch(CLI::App& app, const Arguments& arguments, train::Outcome& outcome) {
  const auto options = std::make_shared<train::LaunchOptions>();
  CLI::App* parser = app.add_subcommand("launch", "Run a program as N ranks on this machine");
  parser->prefix_command()->footer(
      "The program and its arguments follow the flags:\n"
      "  lockstep launch -n 2 -- train_mnist DATA --epochs 3");
  options->ranks = 0;  // The help must show no default.
  bind_flag(*parser, options->ranks, "np,n,nproc-per-node", "The number of ranks on this machine",
            {1, train::max_ranks})
      ->required();
  bind_flag(*parser, options->nodes, "nnodes", "Machines, each with a launcher and N ranks",
            {1, train::max_nodes, {}, "M"});
  bind_flag(*parser, options->node_rank, "node-rank", "This machine's number, from 0 to M - 1",
            {0, train::max_nodes - 1, {}, "I"});
  bind_flag(*parser, options->master_address, "master-addr", "The address of node 0",
            {.placeholder = "HOST"});
  bind_flag(*parser, options->master_port, "master-port",
            "Rank 0's port [a free one, or 29500 on several machines]", {1, 65535, {}, "PORT"});
  bind_flag(*parser, options->max_restarts, "max-restarts",
            "Start a failed job again, up to K times", {0, 1e6, {}, "K"});
  const train::Accepts seconds{0, 86'400, {}, "SECONDS"};
  bind_flag(*parser, options->restart_delay_seconds, "restart-delay",
            "The pause before a restart [0, or 5 on several machines]", seconds)
      ->needs("--max-restarts");
  bind_flag(*parser, options->stop_timeout_seconds, "stop-timeout",
            "How long ranks may take to stop on a signal", seconds);
  const auto device = std::make_shared<std::string>();
  bind_flag(*parser, *device, "device", "Add --device NAME to the program's arguments",
            {.placeholder = "NAME"});
  const auto is_standalone = std::make_shared<bool>();
  bind_flag(*parser, *is_standalone, "standalone", "As in torchrun: insist on this machine alone");
  parser->callback([&arguments, &outcome, parser, options, device, is_standalone] {
    if (*is_standalone && options->nodes > 1)
      internal::reject("--standalone is for one machine, so it cannot go with --nnodes {}",
                       options->nodes);
    options->command = trailing_command(*parser, arguments);
    if (parser->count("--device") > 0) add_device(options->command, *device);
    outcome = train::launch(*options);
  });
}

void add_data(CLI::App& app, train::Outcome& outcome) {
  const auto options = std::make_shared<DataOptions>();
  CLI::App* parser = app.add_subcommand("data", "Check folders of pictures before training");
  parser
      ->add_option("DATA,--data", options->root,
                   "The folder above train and val, or above the classes")
      ->required();
  bind_flag(*parser, options->sheet, "sheet", "The PNG file for augmented samples");
  bind_flag(*parser, options->workers, "workers,j", "Threads, or 0 for one per core", {0, 1024});
  bind_flag(*parser, options->pictures.exif_orientation, "exif-orientation", exif_help);
  bind_flag(*parser, options->val_fraction, "val-fraction", "Share of each class to hold out",
            {0, 1});
  bind_flag(*parser, options->classes_file, "classes", "The class folders' names in label order",
            {.placeholder = "FILE"});
  parser->callback([&outcome, options] { outcome = check_data(*options); });
}

void add_doctor(CLI::App& app, train::Outcome& outcome) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App* parser = app.add_subcommand("doctor", "Check this machine's CPU, GPUs and libraries");
  bind_flag(*parser, options->skip_operations, "skip-operations", "Compare no operation");
  bind_flag(*parser, options->skip_collectives, "skip-collectives", "Start no other process");
  parser->callback([&outcome, options] { outcome = doctor(*options); });

  // The doctor starts its ranks with this. The empty group keeps it out of the help.
  const auto trial = std::make_shared<train::Options>();
  CLI::App* rank = app.add_subcommand("doctor-rank")->group("");
  for (const char* name : {"dist-url", "device", "dist-backend"})
    train::bind_general_flag(*rank, *trial, name);
  rank->callback([trial] { run_trial_rank(*trial); });
}

void add_predict(CLI::App& app, train::Outcome& outcome) {
  const auto options = std::make_shared<PredictOptions>();
  CLI::App* parser = app.add_subcommand("predict", "Print the likeliest classes of pictures");
  parser->add_option("MODEL", options->model, "Weights, a checkpoint, or the folder of a run")
      ->required();
  parser->add_option("PATH", options->paths, "Pictures, or folders with pictures at any depth")
      ->required();
  bind_flag(*parser, options->top, "top", "Classes to show for each [5, or 1 in a folder's list]",
            {1, 1e9, {}, "K"});
  bind_flag(*parser, options->classes_file, "classes", "Class names, one to a line",
            {.placeholder = "FILE"});
  bind_flag(*parser, options->json, "json", "Print a line of JSON for each picture");
  bind_flag(*parser, options->csv, "csv", "Write a row for each picture", {.placeholder = "FILE"});
  bind_flag(*parser, options->image_size, "image-size",
            "The side that the model sees [that of training, or 224]", {1, 1e9});
  bind_flag(*parser, options->invert, "invert", "Swap light and dark, as for ink on paper");
  bind_flag(*parser, options->exif_orientation, "exif-orientation", exif_help);
  parser->callback([&outcome, options] { outcome = predict(*options); });
}

void add_report(CLI::App& app) {
  const auto options = std::make_shared<ReportOptions>();
  CLI::App* parser =
      app.add_subcommand("report", "Draw a run as a web page, compare runs, or sum up seeds");
  parser->add_option("DIR", options->runs, "The folders of one run or more")->required();
  bind_flag(*parser, options->output, "output,o",
            "By default DIR/report.html; for several, ./report.html", {.placeholder = "FILE"});
  bind_flag(*parser, options->csv, "csv", "Write a row for each group of seeds",
            {.placeholder = "FILE"});
  parser->callback([options] { report(*options); });
}

void add_reproduce(CLI::App& app, train::Outcome& outcome) {
  const auto options = std::make_shared<ReproduceOptions>();
  CLI::App* parser = app.add_subcommand("reproduce", "Train a run again, and compare the bits");
  parser->add_option("RUN", options->run, "The folder of a finished run")->required();
  bind_flag(*parser, options->data, "data", "Where the data set is [the recorded path]",
            {.placeholder = "DATA"});
  bind_flag(*parser, options->init_from, "init-from",
            "The weights that the run started from [the recorded path]", {.placeholder = "FILE"});
  bind_flag(*parser, options->classes, "classes", "The run's list of classes [the recorded path]",
            {.placeholder = "FILE"});
  bind_flag(*parser, options->ranks, "np,n", "Processes to train on [1, or all for --sync-bn]",
            {1, train::max_ranks, {}, "RANKS"});
  parser->callback([&outcome, options] { outcome = reproduce(*options); });
}

void add_scale(CLI::App& app) {
  const auto options = std::make_shared<ScaleOptions>();
  CLI::App* parser = app.add_subcommand("scale", "Predict a traced run's step on 2 to 1024 ranks");
  parser->add_option("RUN", options->run, "The folder of a run with --trace")->required();
  options->latency_ms = -1;  // The help must show no default.
  bind_flag(*parser, options->megabits_per_second, "mbps", "Mbit/s of each machine's link",
            {0.1, 1e9})
      ->required();
  bind_flag(*parser, options->latency_ms, "latency-ms", "The link's latency, one way", {0, 1000})
      ->required();
  bind_flag(*parser, options->ranks_per_machine, "nproc-per-node",
            "Ranks on each machine, which share its link",
            {1, most_predicted_ranks / 2.0, {}, "N"});
  bind_flag(*parser, options->output, "output,o", "The page of charts; by default RUN/scale.html",
            {.placeholder = "FILE"});
  parser->callback([options] { scale(*options); });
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
  add_reproduce(app, outcome);
  add_scale(app);
  bench::add_subcommands(app, outcome);

  Arguments own = arguments;
  if (!own.empty() && own.front() == "launch") {
    own.erase(std::ranges::find(own, "--"), own.end());  // That is for trailing_command() alone.
    std::ranges::replace(own, "-np", "--np");            // mpirun's.
  }
  if (!train::parse_arguments(app, own)) return {};
  // A launcher's result is its job's, whoever reads the output.
  if (!app.got_subcommand("launch") && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
    internal::fail("cannot write to standard output");
  }
  if (app.get_subcommands().empty()) internal::reject("a subcommand is required; see --help");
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
  if (outcome.status != 0 && lockstep::train::may_print_cause(outcome))
    std::cerr << "lockstep: " + outcome.cause + "\n";
  return outcome.status;
}

#include <memory>

#include "lockstep/internal/check.h"

#include "bench/bench.h"
#include "launch/launch.h"
#include "options/parser.h"
#include "vision/architectures.h"
#include "vision/datasets.h"

namespace lockstep::cli::bench {
namespace {

using internal::reject;
using train::bind_flag;
using train::bind_general_flag;
using train::Value;

/// Where the flags of all subcommands go. Each subcommand has only those that it heeds.
struct Options {
  Request request;
  std::optional<std::string> output;
  std::string before;
  std::string after;
  double threshold_percent = 5;
};

void add_common(CLI::App& parser, Options& options) {
  bind_general_flag(parser, options.request, "device");
  bind_flag(parser, options.request.seconds, "seconds",
            "How long to time each thing, or longer for five samples", {0, 3600});
  bind_flag(parser, options.output, "output,o",
            "Where the JSON goes; by default runs/bench-TIMESTAMP.json", {.placeholder = "FILE"});
}

void add_arithmetic(CLI::App& parser, Request& request) {
  for (const char* name : {"threads", "precision", "no-deterministic"})
    bind_general_flag(parser, request, name);
}

void add_pictures(CLI::App& parser, Request& request) {
  bind_flag(parser, request.dataset, "dataset", "Whose shapes the made-up data has",
            {.choices = vision::dataset_names()});
  bind_flag(parser, request.image_size, "image-size", "For imagenet [224]", {8, 4096});
  bind_general_flag(parser, request, "batch-size", "128, or 32 for imagenet");
}

void add_network(CLI::App& parser, Request& request) {
  const std::string help = fmt::format("The network [{}, or {} for {}]", usual_workload.arch,
                                       small_workload.arch, small_workload.dataset);
  bind_flag(parser, request.arch, "arch,a", help, {.choices = vision::architecture_names()});
}

void add_ranks(CLI::App& parser, Request& request, double least) {
  bind_flag(parser, request.ranks, "ranks,n",
            fmt::format("Processes to start on this machine [{:.0f}]", least),
            {least, train::max_ranks});
  bind_general_flag(parser, request, "dist-backend");
}

void add_loader(CLI::App& parser, Request& request) {
  add_pictures(parser, request);
  bind_general_flag(parser, request, "workers", "1, or 4 for imagenet");
  bind_flag(parser, request.no_augment, "no-augment", "Take the pictures as validation does");
}

void add_step(CLI::App& parser, Request& request) {
  add_network(parser, request);
  add_loader(parser, request);
  bind_general_flag(parser, request, "global-batch-size")
      ->description("Samples on all ranks together")
      ->excludes("--batch-size");
  add_ranks(parser, request, 1);
  for (const char* name : {"optimizer", "sync", "bucket-mb", "no-cuda-graph"})
    bind_general_flag(parser, request, name);
  add_arithmetic(parser, request);
}

void add_ops(CLI::App& parser, Request& request) {
  add_network(parser, request);
  add_pictures(parser, request);
  train::bind_list(
      parser, {"filter", "", "Only ops with one of these in their name"},
      [&](const Value& text) { request.filters.push_back(std::get<std::string>(text)); });
  add_arithmetic(parser, request);
}

void add_all_reduce(CLI::App& parser, Request& request) {
  add_ranks(parser, request, 2);
  train::bind_list(parser,
                   {"bytes", 0, "Sizes of the tensor [six, from 4 B to 64 MiB]", {4, 0x1p32}},
                   [&](const Value& size) { request.bytes.insert(std::get<int64_t>(size)); });
  bind_general_flag(parser, request, "no-deterministic");
}

void add_compare(CLI::App& parser, Options& options) {
  parser.add_option("BEFORE", options.before, "A file of results")->required();
  parser.add_option("AFTER", options.after, "Another")->required();
  bind_flag(parser, options.threshold_percent, "threshold",
            "The percentage up to which a change counts as noise", {0, 1000});
}

train::Outcome dispatch(const CLI::App& parser, const Options& options) {
  if (parser.get_subcommands().empty()) return run(default_suite(options.request), options.output);
  const CLI::App& chosen = *parser.get_subcommands().front();
  if (!parser.parse_order().empty()) {
    reject("{} is a flag of the whole suite here; those of {} follow that word",
           parser.parse_order().front()->get_name(), chosen.get_name());
  }
  if (chosen.get_name() == "compare") {
    compare(options.before, options.after, options.threshold_percent / 100);
    return {};
  }
  if (options.request.sync == "naive" && chosen.count("--bucket-mb") > 0)
    reject("--bucket-mb has no use with --sync naive, which sends each parameter alone");
  return run({options.request}, options.output);
}

void add_rank(CLI::App& app) {
  const auto arguments = std::make_shared<std::pair<std::string, int>>();
  CLI::App* rank = app.add_subcommand(rank_subcommand)->group("");
  rank->add_option("request", arguments->first)->required();
  rank->add_option("descriptor", arguments->second)->required();
  rank->callback([arguments] { run_rank(arguments->first, arguments->second); });
}

}  // namespace

void add_subcommands(CLI::App& app, train::Outcome& outcome) {
  const auto options = std::make_shared<Options>();
  CLI::App* parser = app.add_subcommand("bench", "Measure speed and memory, on made-up data");
  parser->require_subcommand(0, 1);
  const auto add_kind = [&](Kind kind, const char* name, const char* help, auto add_flags) {
    CLI::App* subcommand = parser->add_subcommand(name, help);
    add_flags(*subcommand, options->request);
    add_common(*subcommand, *options);
    subcommand->callback([options, kind] { options->request.kind = kind; });
  };
  add_kind(Kind::step, "step", "Time training steps, and split them into parts", add_step);
  add_kind(Kind::ops, "ops", "Time each pass of each layer of a network", add_ops);
  add_kind(Kind::all_reduce, "all-reduce", "Time all-reduces of several sizes", add_all_reduce);
  add_kind(Kind::loader, "loader", "Time the loader alone", add_loader);
  add_compare(*parser->add_subcommand("compare", "Say what changed between two files of results"),
              *options);

  // Last, or the subcommands would inherit it.
  parser->footer("With no subcommand, it runs a suite of all four.");
  add_arithmetic(*parser, options->request);
  add_common(*parser, *options);
  parser->callback([&outcome, parser, options] { outcome = dispatch(*parser, *options); });
  add_rank(app);
}

}  // namespace lockstep::cli::bench

#include "bench/flags.h"

#include <charconv>
#include <concepts>
#include <memory>

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

#include "bench/bench.h"
#include "bench/compare.h"
#include "bench/ranks.h"
#include "bench/suite.h"
#include "launch/launch.h"

namespace lockstep::cli::bench {
namespace {

using internal::reject;

/// Stricter than CLI11, which takes 010 for 8, and lets "nan" through a range.
template <typename Number>
Number parse_number(const std::string& flag, const std::string& text, Number least, Number most) {
  Number value{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  const bool is_in_range = least <= value && value <= most;
  if (error != std::errc() || end != last || !is_in_range) {
    reject("{}: expected a {}number from {} to {}, but got \"{}\"", flag,
           std::integral<Number> ? "whole " : "", least, most, internal::escape_controls(text));
  }
  return value;
}

template <typename Number>
CLI::Option* add_number(CLI::App& parser, const std::string& names, Number& member,
                        std::type_identity_t<Number> least, std::type_identity_t<Number> most,
                        const std::string& help) {
  const auto set = [=, &member](const std::string& text) {
    member = parse_number(names.substr(names.rfind(',') + 1), text, least, most);
  };
  return parser.add_option_function<std::string>(names, set, help)
      ->option_text(std::integral<Number> ? "N" : "X");
}

void add_choice(CLI::App& parser, const std::string& names, std::string& member,
                const std::vector<std::string>& choices, const std::string& help) {
  parser.add_option(names, member, help)
      ->check(CLI::IsMember(choices))
      ->option_text(fmt::format("{}", fmt::join(choices, "|")));
}

/// Where the flags of all subcommands go. Each subcommand has only those that it heeds.
struct Options {
  Request request;
  std::optional<std::string> output;
  CompareOptions compare;
};

void add_common(CLI::App& parser, Options& options) {
  add_choice(parser, "--device", options.request.device, {"auto", "cpu", "cuda"},
             "Where to compute; auto takes a GPU if it can");
  add_number(parser, "--seconds", options.request.seconds, 0, 3600,
             "How long to time each thing, or longer for five samples");
  parser
      .add_option_function<std::string>(
          "-o,--output", [&options](const std::string& path) { options.output = path; },
          "Where the JSON goes; by default runs/bench-TIMESTAMP.json")
      ->option_text("FILE");
}

void add_determinism(CLI::App& parser, Request& request) {
  parser.add_flag("--no-deterministic", request.no_deterministic,
                  "On GPUs, give up repeatable bits for speed");
}

void add_arithmetic(CLI::App& parser, Request& request) {
  add_number(parser, "--threads", request.threads, 1, 1024,
             "Threads per rank; by default its share of the cores");
  add_choice(parser, "--precision", request.precision, {"fp32", "tf32", "bf16", "fp16"},
             "Arithmetic; the CPU has fp32 only");
  add_determinism(parser, request);
}

void add_pictures(CLI::App& parser, Request& request) {
  add_choice(parser, "--dataset", request.dataset, {"mnist", "cifar10", "imagenet"},
             "Whose shapes the made-up data has");
  add_number(parser, "--image-size", request.image_size, 8, 4096, "For imagenet [224]");
  add_number(parser, "-b,--batch-size", request.batch_size, 1, 1'000'000,
             "Samples on each rank [128, or 32 for imagenet]");
}

void add_network(CLI::App& parser, Request& request) {
  add_choice(parser, "-a,--arch", request.arch,
             {"lenet", "resnet18", "resnet20", "resnet34", "resnet50", "alexnet"},
             "The network [resnet18, or lenet for mnist]");
  add_pictures(parser, request);
}

void add_loading(CLI::App& parser, Request& request) {
  add_number(parser, "-j,--workers", request.workers, 0, 256,
             "Threads that load batches ahead [1, or 4 for imagenet]");
  parser.add_flag("--no-augment", request.no_augment, "Take the pictures as validation does");
}

void add_ranks(CLI::App& parser, Request& request, int least) {
  add_number(parser, "-n,--ranks", request.ranks, least, train::max_ranks,
             fmt::format("Processes to start on this machine [{}]", least));
  add_choice(parser, "--dist-backend", request.dist_backend, {"auto", "gloo", "nccl"},
             "auto is nccl if each rank has a GPU of its own");
}

void add_step(CLI::App& parser, Request& request) {
  add_network(parser, request);
  add_number(parser, "--global-batch-size", request.global_batch_size, 1, 1'000'000,
             "Samples on all ranks together")
      ->excludes("--batch-size");
  add_loading(parser, request);
  add_choice(parser, "--optimizer", request.optimizer, {"sgd", "adam", "adamw"},
             "The update rule [sgd]");
  add_ranks(parser, request, 1);
  add_choice(parser, "--sync", request.sync, {"naive", "bucketed", "overlap"},
             "How gradients are averaged [overlap]");
  add_number(parser, "--bucket-mb", request.bucket_mb, 0, 1e9,
             fmt::format("MiB of gradients per all-reduce [{}]", request.bucket_mb));
  add_arithmetic(parser, request);
}

void add_ops(CLI::App& parser, Request& request) {
  add_network(parser, request);
  parser.add_option("--filter", request.filters, "Only ops with one of these in their name")
      ->option_text("TEXT...");
  add_arithmetic(parser, request);
}

void add_all_reduce(CLI::App& parser, Request& request) {
  add_ranks(parser, request, 2);
  const auto set_bytes = [&request](const std::vector<std::string>& sizes) {
    for (const std::string& text : sizes)
      request.bytes.push_back(parse_number<int64_t>("--bytes", text, 4, int64_t{1} << 32));
  };
  parser
      .add_option_function<std::vector<std::string>>(
          "--bytes", set_bytes, "Sizes of the tensor [six, from 4 B to 64 MiB]")
      ->option_text("N...");
  add_determinism(parser, request);
}

void add_loader(CLI::App& parser, Request& request) {
  add_pictures(parser, request);
  add_loading(parser, request);
}

void add_compare(CLI::App& parser, CompareOptions& options) {
  parser.add_option("BEFORE", options.before, "A file of results")->required();
  parser.add_option("AFTER", options.after, "Another")->required();
  add_number(parser, "--threshold", options.threshold_percent, 0, 1000,
             "The percentage up to which a change counts as noise [5]");
}

train::Outcome dispatch(const CLI::App& parser, const Options& options) {
  if (parser.get_subcommands().empty()) return run(default_suite(options.request), options.output);
  const CLI::App& chosen = *parser.get_subcommands().front();
  if (!parser.parse_order().empty()) {
    reject("{} is a flag of the whole suite here; those of {} follow that word",
           parser.parse_order().front()->get_name(), chosen.get_name());
  }
  if (chosen.get_name() == "compare") {
    compare(options.compare);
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
              options->compare);

  // Last, or the subcommands would inherit it.
  parser->footer("With no subcommand, it runs a suite of all four.");
  add_arithmetic(*parser, options->request);
  add_common(*parser, *options);
  parser->callback([&outcome, parser, options] { outcome = dispatch(*parser, *options); });
  add_rank(app);
}

}  // namespace lockstep::cli::bench

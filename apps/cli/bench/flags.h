#pragma once

#include "launch/outcome.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own.
class App;
}

namespace lockstep::cli::bench {

/// Adds `bench` with its subcommands, and the hidden one that its ranks are started with.
void add_subcommands(CLI::App& app, train::Outcome& outcome);

}  // namespace lockstep::cli::bench

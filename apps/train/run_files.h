#pragma once

#include <string>

#include "lockstep/dist/process_group.h"

#include "train/flags.h"
#include "train/provenance.h"
#include "train/records.h"
#include "train/run_state.h"

/// The text of a run's JSON files.
namespace lockstep::train {

// A line of metrics.jsonl. `link` names a simulated one, or is empty.
std::string metrics_line(const StepRecord& record, const std::string& link);
std::string metrics_line(const EpochRecord& record, const std::string& link);

/// The lines of `metrics` that a run which goes on from `state` will not write again.
std::string metrics_up_to(const RunState& state, const std::string& metrics);

std::string predictions_text(const dist::ValidationResult& validation,
                             const data::Dataset& dataset);

struct Summary {
  std::string app;
  dist::Membership self;
  int virtual_ranks;
  std::string weights_sha256;
  RunRecord run;
  Settings settings;
  Platform platform;
  Fingerprints data;
  SkippedPictures skipped;
};

std::string summary_text(const Summary& summary);

}  // namespace lockstep::train

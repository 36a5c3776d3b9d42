#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "logging/run_folder.h"

/// The files that follow a checkpoint into each folder in which its run goes on.
namespace lockstep::train {

/// Their contents, by name.
using History = std::map<std::string, std::string>;

/// For the rank that read the checkpoint: what lies beside it, or in `own_folder` if the run was
/// there already.
History history_of(const Resume& resume, const std::filesystem::path& own_folder);

/// A collective: gives each open folder the history that the rank of `resume` has. Only the files
/// that another rank's folder lacks are sent.
void spread_history(History history, const Resume& resume, const RunFolder& folder,
                    dist::ProcessGroup& group);

}  // namespace lockstep::train

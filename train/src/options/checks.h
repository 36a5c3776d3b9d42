#pragma once

#include "lockstep/train/task.h"

namespace lockstep::train {

/// Throws an Error for a mistake in the program, such as a missing function or a name used twice.
void check_task(const Task& task);

/// A shell expands ~ neither after = nor in a file.
void expand_home(std::string& path);

/// Fills in what follows from the rest. Throws an InputError if the options do not go together.
void complete_options(const Task& task, Options& options);

}  // namespace lockstep::train

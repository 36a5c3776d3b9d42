#pragma once

#include <string_view>

namespace lockstep::train {

/// As in "SIGINT", or empty for a signal without a name. A signal handler may call it.
std::string_view signal_name(int number);

}  // namespace lockstep::train

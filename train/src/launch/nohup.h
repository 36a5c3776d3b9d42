#pragma once

namespace lockstep::train {

/// Whether the program was started with SIGHUP ignored, as by nohup. If so, it is ignored again:
/// UCX, which some builds of Gloo bring in, sets a handler for it as it is loaded.
bool keep_ignoring_hang_up();

}  // namespace lockstep::train

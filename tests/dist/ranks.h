#pragma once

#include <functional>
#include <string>

#include "lockstep/dist/init.h"

namespace lockstep::testing {

std::string free_loopback_url();

/// Runs body(0), ..., body(count - 1) on a thread each. An exception fails the test.
void on_threads(int count, const std::function<void(int)>& body);

/// Runs `body` as each rank of a real group over loopback. The ranks are threads.
void on_ranks(int count, const std::function<void(dist::ProcessGroup&)>& body,
              dist::InitOptions options = {});

}  // namespace lockstep::testing

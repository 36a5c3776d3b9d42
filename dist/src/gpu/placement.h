#pragma once

#include "lockstep/dist/init.h"

namespace lockstep::dist::internal {

/// Throws if the options contradict each other, or demand a GPU where there is none. It needs no
/// other rank, so the user hears of it before the rendezvous.
void check_device_options(const InitOptions& options);

/// Fills in the device that this rank computes on.
void choose_device(Membership& membership, const InitOptions& options);

/// A collective over `host`. Fills in the backend, or throws the same on every rank if their
/// devices and wishes do not go together.
void choose_backend(Membership& membership, const InitOptions& options, ProcessGroup& host);

}  // namespace lockstep::dist::internal

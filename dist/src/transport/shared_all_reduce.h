#pragma once

#include <functional>

#include "lockstep/dist/process_group.h"

#include "transport/transport.h"

namespace lockstep::dist::internal {

/// An all-reduce through the mailboxes of a transport that shares memory, a piece at a time.
///
/// In each round, every rank is in charge of one piece, and the others put that piece of their
/// terms in their mailboxes to it. It adds them where they lie, and overwrites them with the
/// result, which the others take out as they put in the next piece.
///
/// So a tensor crosses main memory once each way, and a mailbox's cache lines carry data whenever
/// they move between cores. In a queue they would go back empty, which takes as long.
///
/// `barrier` is its only wait. A rank touches another's mailbox only between two of them.
void shared_all_reduce(const Operation& operation, const Membership& self, Transport& transport,
                       const std::function<void()>& barrier);

}  // namespace lockstep::dist::internal

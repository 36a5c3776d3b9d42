#include "heartbeat/monitor.h"

#include <algorithm>
#include <exception>
#include <utility>

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "lockstep/internal/downloading.h"

#include "rendezvous/frames.h"

namespace lockstep::dist::internal {
namespace {

using Phase = Heartbeat::Phase;

constexpr Seconds longest_wait_without_warning{10};
constexpr int beats_between_warnings = 60 * beats_per_second;

// Each look at the heartbeats goes over all ranks, so where they are many it takes them in batches.
constexpr size_t most_links_without_pause = 16;
constexpr int pause_ms = 20;

}  // namespace

HeartbeatMonitor::HeartbeatMonitor(int rank, std::vector<Link> links, Options options)
    : options_(std::move(options)),
      links_(std::move(links)),
      doorbell_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
      ranks_(links_.size() + 1),
      own_index_(rank == 0 ? 0 : 1) {
  for (const Link& link : links_) peer_of(link).rank = link.peer;
  ranks_[own_index_].rank = rank;
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

HeartbeatMonitor::~HeartbeatMonitor() {
  leave();
}

int64_t HeartbeatMonitor::begin_collective(const std::string& operation) {
  const std::scoped_lock lock(mutex_);
  own().operation = operation;
  return ++own().started;
}

void HeartbeatMonitor::end_collective() {
  const std::scoped_lock lock(mutex_);
  own().finished = own().started;
}

void HeartbeatMonitor::set_connection(const std::string& connection) {
  const std::scoped_lock lock(mutex_);
  own().connection = connection;
}

void HeartbeatMonitor::on_renewal(std::function<void()> listener) {
  const std::scoped_lock lock(mutex_);
  on_renewal_ = std::move(listener);
}

void HeartbeatMonitor::leave() {
  const std::scoped_lock lock(mutex_);
  if (own().phase != Phase::running) return;
  own().phase = std::uncaught_exceptions() > 0 ? Phase::failed : Phase::left;
  has_group_error_.notify_all();
}

std::string HeartbeatMonitor::group_error() const {
  const std::scoped_lock lock(mutex_);
  return ranks_[own_index_].heartbeat.group_error;
}

std::string HeartbeatMonitor::explain(const std::string& symptom, const std::string& operation,
                                      const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  Heartbeat& self = own();
  const std::string local_error = fmt::format("{} during {}", symptom, operation);
  const auto is_settled = [&] { return !self.group_error.empty() || self.phase != Phase::running; };
  if (!is_settled() && !deadline.has_passed()) {
    self.local_error = local_error;
    has_group_error_.wait_for(lock, deadline.remaining(), is_settled);
  }
  if (!is_settled()) {
    // After a very short wait, the stragglers may be from before it.
    self.group_error = self.stragglers.empty() || deadline.limit() < 4 * beat
                           ? fmt::format("{}, on rank {}", local_error, ranks_[own_index_].rank)
                           : fmt::format("timed out after {:g} s waiting for {} during {}",
                                         deadline.limit().count(), self.stragglers, operation);
    wake();
  }
  return self.group_error.empty() ? local_error : self.group_error;
}

void HeartbeatMonitor::run(const std::stop_token& stop) {
  const std::stop_callback wake_to_stop(stop, [this] { wake(); });
  Deadline next_beat(beat);
  for (bool is_last = false; !is_last;) {
    poll_links(next_beat);
    const bool is_beat = next_beat.has_passed();
    if (is_beat) next_beat = Deadline(beat);
    const auto stall = is_beat ? stalls_.poll() : std::nullopt;

    std::unique_lock lock(mutex_);
    is_last = stop.stop_requested();
    read_heartbeats();
    diagnose(is_beat);
    if (is_beat) note_activity(stall);
    const std::string warning = is_beat ? warning_on_beat() : "";
    const Heartbeat heartbeat = own();
    is_last = is_last || !heartbeat.group_error.empty();
    if (is_beat || is_last) send_heartbeat(is_last);
    lock.unlock();

    if (!warning.empty()) options_.on_warning(warning);
    if (!heartbeat.group_error.empty()) notify_failure(heartbeat);
  }
  disconnect();
}

void HeartbeatMonitor::poll_links(const Deadline& deadline) {
  std::vector<pollfd> sockets = {{doorbell_.get(), POLLIN, 0}};
  if (links_.size() > most_links_without_pause) poll(sockets.data(), 1, pause_ms);
  for (const Link& link : links_) sockets.push_back({link.socket.get(), POLLIN, 0});
  poll(sockets.data(), sockets.size(), static_cast<int>(deadline.remaining().count()));
  for (size_t i = 0; i < links_.size(); ++i) {
    Link& link = links_[i];
    if (sockets[i + 1].revents != 0 && !receive_some(link.socket, link.inbox)) link.socket.close();
  }
}

/// It stays rung, as both reasons to ring it end the thread.
void HeartbeatMonitor::wake() const {
  eventfd_write(doorbell_.get(), 1);
}

void HeartbeatMonitor::read_heartbeats() {
  for (Link& link : links_) {
    RankStatus& peer = peer_of(link);
    try {
      while (const auto bytes = pop_frame(link.inbox)) {
        peer.heartbeat = parse_heartbeat(*bytes);
        peer.silent_beats = 0;
      }
    } catch (const Error&) {
      link = {link.peer};
    }
    peer.is_disconnected = !link.socket.is_open();
    if (own().group_error.empty()) own().group_error = peer.heartbeat.group_error;
  }
}

void HeartbeatMonitor::diagnose(bool is_beat) {
  const bool diagnoses = own_index_ == 0 || ranks_[0].is_disconnected;
  if (!diagnoses || !own().group_error.empty()) return;
  const std::optional<Fault> fault = find_fault(ranks_);
  if (is_beat) fault_beats_ = fault ? fault_beats_ + 1 : 0;
  if (fault && fault_beats_ >= fault->beats_to_wait) own().group_error = fault->cause;
}

void HeartbeatMonitor::note_activity(const std::optional<lockstep::internal::Stall>& stall) {
  own().stall = stall && stall->polls >= 2 ? stall->activity : "";
  own().is_downloading = lockstep::internal::Downloading::is_under_way();
  const bool has_download = std::ranges::any_of(
      ranks_, [](const RankStatus& rank) { return rank.heartbeat.is_downloading; });
  // A rank that waits for another's download is in no collective, whose timeout would end this.
  const auto is_long_silent = [&](const RankStatus& rank) {
    return rank.heartbeat.phase == Phase::running && rank.silent_beats > beats_per_second &&
           rank.silent_beats * beat > options_.timeout;
  };
  if (has_download && own().group_error.empty() && std::ranges::any_of(ranks_, is_long_silent)) {
    own().group_error = fmt::format("timed out after {:g} s waiting for {} during a download",
                                    options_.timeout.count(), find_stragglers(ranks_));
  }
  const bool renews = awaits_download(ranks_);
  if (own_index_ == 0) own().is_downloading = renews;
  if (!renews) return;
  *renewal_ = Deadline::Clock::now();
  straggler_beats_ = -1;
  if (on_renewal_) on_renewal_();
}

std::string HeartbeatMonitor::warning_on_beat() {
  for (const Link& link : links_) ++peer_of(link).silent_beats;
  const bool trusts_rank_zero = own_index_ != 0 && ranks_[0].silent_beats <= beats_per_second;
  const std::string stragglers =
      trusts_rank_zero ? ranks_[0].heartbeat.stragglers : find_stragglers(ranks_);
  straggler_beats_ =
      !stragglers.empty() && stragglers == own().stragglers ? straggler_beats_ + 1 : 0;
  own().stragglers = stragglers;

  const Seconds patience = std::clamp(options_.timeout / 4, beat, longest_wait_without_warning);
  if (straggler_beats_ % beats_between_warnings != static_cast<int>(patience / beat)) return {};
  return fmt::format("warning: the group is held up by {}; the timeout is {:g} s", stragglers,
                     options_.timeout.count());
}

/// A frozen peer reads nothing, so mere signs of life do not pile up for it.
void HeartbeatMonitor::send_heartbeat(bool is_final) {
  const std::string frame = make_frame(encode(own()));
  for (Link& link : links_) {
    if (is_final || link.outbox.empty()) link.outbox += frame;
    send_some(link.socket, link.outbox);
  }
}

void HeartbeatMonitor::notify_failure(const Heartbeat& heartbeat) {
  has_group_error_.notify_all();
  failure_.request_stop();
  if (heartbeat.phase == Phase::running && options_.on_failure)
    options_.on_failure(heartbeat.group_error);
  // No call on the group is left to throw it.
  if (heartbeat.phase == Phase::left) options_.on_warning("warning: " + heartbeat.group_error);
}

/// Closing a socket with unread bytes resets it, which could drop our last heartbeat. So the peer,
/// which closes its end when it has read all, gets a moment to do that.
void HeartbeatMonitor::disconnect() {
  for (const Link& link : links_) shutdown(link.socket.get(), SHUT_WR);
  const Deadline moment(beat);
  for (Link& link : links_) {
    for (bool is_open = link.socket.is_open(); is_open && !moment.has_passed();) {
      is_open = wait_until_readable(link.socket, moment) && receive_some(link.socket, link.inbox);
    }
    link.socket.close();
  }
}

}  // namespace lockstep::dist::internal

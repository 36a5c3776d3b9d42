#include "download/fetch.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <tuple>
#include <utility>

#include "lockstep/internal/check.h"

#include "download/partial_file.h"
#include "download/transfer.h"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

class Fetch {
 public:
  Fetch(const std::vector<Server>& servers, const fs::path& path, const FileCheck& check,
        const DownloadOptions& options)
      : path_(path), check_(check), options_(options), file_(path), most_bytes_(file_.size()) {
    for (const Server& server : servers) candidates_.push_back({server});
  }

  void run() {
    std::vector<std::string> errors;
    while (!candidates_.empty()) {
      Candidate& best = *std::ranges::min_element(
          candidates_, {}, [this](const Candidate& one) { return preference(one); });
      std::optional<TransferFailure> failure = try_once(best);
      if (!failure) return;
      if (best.server.is_hub && (failure->http_status == 401 || failure->http_status == 403))
        failure->cause += "; check the repository's name, and HF_TOKEN";
      const bool asks_too_much = failure->retry_after > longest_retry_after;
      if (asks_too_much)
        failure->cause += fmt::format(", and it asks to wait {} s", failure->retry_after.count());

      std::vector<std::string>& urls = best.server.urls;
      const std::string error = fmt::format("cannot download {}: {}", urls[0], failure->cause);
      if (failure->kind != Kind::permanent && !asks_too_much && plan_retry(best, *failure)) {
        report(options_, error);
        continue;
      }
      errors.push_back(error);
      urls.erase(urls.begin(), failure->kind == Kind::permanent ? urls.begin() + 1 : urls.end());
      std::erase_if(candidates_, [](const Candidate& one) { return one.server.urls.empty(); });
    }
    if (file_.size() > 0) errors.emplace_back("the next try will go on from what has arrived");
    internal::reject("{}", fmt::join(errors, "; "));
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Kind = TransferFailure::Kind;

  static constexpr auto longest_retry_after = std::chrono::minutes(15);

  struct Candidate {
    /// One refusal may be a stray error page.
    bool can_resume() const { return refused_ranges < 2; }

    Server server;
    int failures = 0;  ///< Since it last brought new bytes.
    Clock::time_point failing_since{};
    Clock::time_point ready_at{};
    bool has_answered = false;
    bool is_slow = false;
    int refused_ranges = 0;  ///< In a row.
    int fresh_starts = 0;
    std::string etag{};
    bool has_ended_wrong_file = false;
  };

  /// Lower is better. A server that would cost what has arrived comes last.
  std::tuple<bool, int, bool, Clock::time_point> preference(const Candidate& one) const {
    return {!one.can_resume() && file_.size() > 0, one.failures, one.is_slow, one.ready_at};
  }

  std::optional<TransferFailure> try_once(Candidate& candidate) {
    if (const std::chrono::duration<double> wait = candidate.ready_at - Clock::now();
        wait.count() > 0) {
      report(options_, fmt::format("trying again in {:.0f} s", wait.count()));
      std::this_thread::sleep_for(wait);
    }
    if (!candidate.can_resume()) {
      file_.discard();
      if (++candidate.fresh_starts == 1) most_bytes_ = 0;
    }
    const auto may_be_faster = [&](const Candidate& other) {
      return &other != &candidate && other.failures == 0 && !other.is_slow && other.can_resume();
    };
    const TransferRequest request{candidate.server.urls[0], candidate.server.token, file_.size(),
                                  std::ranges::any_of(candidates_, may_be_faster),
                                  candidate.server.is_hub ? &candidate.etag : nullptr};
    report(options_,
           fmt::format("downloading {}{}", request.url,
                       request.offset > 0 ? fmt::format(" from byte {}", request.offset) : ""));
    const auto receive = [this](std::string_view bytes) { file_.append(bytes); };
    if (auto failure = transfer(request, receive, options_)) return failure;

    const std::string fault = keep_if_right();
    file_.discard();
    if (fault.empty()) return std::nullopt;
    most_bytes_ = 0;
    // The fault may lie in the bytes from before, so the server gets one more chance.
    const bool is_to_blame =
        request.offset == 0 || std::exchange(candidate.has_ended_wrong_file, true);
    return TransferFailure{is_to_blame ? Kind::permanent : Kind::transient, fault};
  }

  /// Returns false if the server is not worth another try.
  bool plan_retry(Candidate& candidate, const TransferFailure& failure) {
    const Clock::time_point now = Clock::now();
    if (file_.size() > most_bytes_) {
      most_bytes_ = file_.size();
      candidate.failures = 0;
    } else if (++candidate.failures == 1) {
      candidate.failing_since = now;
    }
    candidate.has_answered |= failure.kind != Kind::unreachable;
    candidate.is_slow |= failure.kind == Kind::slow;
    candidate.refused_ranges =
        failure.kind == Kind::cannot_resume ? candidate.refused_ranges + 1 : 0;

    // By default 1 s, and then twice as long each time, up to 32 s.
    const auto back_off = options_.stall_timeout / 60 * (1 << std::min(candidate.failures, 5));
    candidate.ready_at = now + std::max<Clock::duration>(back_off, failure.retry_after);
    const bool has_time_left = now - candidate.failing_since < options_.stall_timeout;
    const int fewest_tries = failure.retry_after.count() > 0 ? 10 : 3;
    return candidate.failures < fewest_tries || (candidate.has_answered && has_time_left);
  }

  /// Returns what is wrong with the bytes, if anything.
  std::string keep_if_right() {
    internal::AtomicFile whole(path_);
    file_.copy_to(whole);
    std::string fault = check_(whole.temporary_path());
    // On a file system without locks, another process may have been first.
    if (!fault.empty() || check_(path_).empty()) return fault;

    const std::string aside = path_.string() + ".replaced";
    std::error_code nothing_there;
    fs::rename(path_, aside, nothing_there);
    whole.commit();
    if (!nothing_there) report(options_, fmt::format("kept the earlier file as {}", aside));
    report(options_, fmt::format("saved {}", path_.string()));
    return fault;
  }

  const fs::path& path_;
  const FileCheck& check_;
  const DownloadOptions& options_;
  PartialFile file_;
  int64_t most_bytes_;  ///< That the file has had. Fetching them again is no progress.
  std::vector<Candidate> candidates_;
};

}  // namespace

void fetch(const std::vector<Server>& servers, const fs::path& path, const FileCheck& check,
           const DownloadOptions& options) {
  Fetch(servers, path, check, options).run();
}

}  // namespace lockstep::data

#include "process/background_output.h"

#include <condition_variable>
#include <iostream>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace lockstep::train {
namespace {

class BackgroundBuffer final : public std::streambuf {
 public:
  void take_over(std::ostream& stream) {
    const std::scoped_lock lock(mutex_);
    if (stream.rdbuf() == nullptr) return;
    if (target_ == nullptr) std::thread([this] { write_for_ever(); }).detach();
    target_ = stream.rdbuf(this);
  }

  void give_back(std::ostream& stream) {
    if (stream.rdbuf() == this) stream.rdbuf(target_);
  }

  bool flush(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    queue_line();
    return changed_.wait_for(lock, timeout, [this] { return is_idle(); });
  }

 protected:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    std::unique_lock lock(mutex_);
    line_.append(text, size);
    if (line_.ends_with('\n') || line_.size() > most_bytes) send(lock);
    return size;
  }

  int_type overflow(int_type letter) override {
    const char byte = traits_type::to_char_type(letter);
    if (letter != traits_type::eof()) xsputn(&byte, 1);
    return traits_type::not_eof(letter);
  }

  int sync() override {
    std::unique_lock lock(mutex_);
    if (!line_.empty()) send(lock);
    return 0;
  }

 private:
  static constexpr size_t most_bytes = size_t{16} << 20;
  static constexpr std::chrono::milliseconds patience{200};

  /// Waiting keeps the two streams in order, and a crash from losing the last line.
  void send(std::unique_lock<std::mutex>& lock) {
    queue_line();
    if (!is_behind_) is_behind_ = !changed_.wait_for(lock, patience, [this] { return is_idle(); });
  }

  void queue_line() {
    if (queue_.size() < most_bytes) {
      queue_ += line_;
    } else {
      dropped_bytes_ += line_.size();
    }
    line_.clear();
    changed_.notify_all();
  }

  bool is_idle() const { return queue_.empty() && !is_writing_; }

  [[noreturn]] void write_for_ever() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [this] { return !queue_.empty(); });
      std::string text = std::exchange(queue_, {});
      if (const size_t bytes = std::exchange(dropped_bytes_, 0); bytes > 0)
        text +=
            fmt::format("\nwarning: {} bytes are left out here, as nobody was reading\n", bytes);
      is_writing_ = true;
      lock.unlock();
      // Errors are ignored: the results go to files.
      target_->sputn(text.data(), std::ssize(text));
      target_->pubsync();
      lock.lock();
      is_writing_ = false;
      if (queue_.empty()) is_behind_ = false;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::streambuf* target_ = nullptr;
  std::string line_;
  std::string queue_;
  size_t dropped_bytes_ = 0;
  bool is_writing_ = false;
  bool is_behind_ = false;
};

struct BackgroundBuffers {
  BackgroundBuffer out;
  BackgroundBuffer err;
};

/// Never destroyed, since their threads cannot be taken out of a write.
BackgroundBuffers& buffers() {
  static auto* const both = new BackgroundBuffers;
  return *both;
}

bool is_file(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

BackgroundOutput::BackgroundOutput(double timeout_of_files)
    : timeout_of_files_(timeout_of_files),
      out_is_file_(is_file(STDOUT_FILENO)),
      err_is_file_(is_file(STDERR_FILENO)) {
  buffers().out.take_over(std::cout);
  buffers().err.take_over(std::cerr);
}

BackgroundOutput::~BackgroundOutput() {
  buffers().out.give_back(std::cout);
  buffers().err.give_back(std::cerr);
}

bool BackgroundOutput::finish(const std::function<bool()>& gives_up) const {
  constexpr std::chrono::milliseconds a_while(500);
  const auto start = std::chrono::steady_clock::now();
  for (const auto& [buffer, is_to_file] :
       {std::pair(&buffers().out, out_is_file_), {&buffers().err, err_is_file_}}) {
    while (!buffer->flush(a_while)) {
      const bool is_hung =
          is_to_file && std::chrono::steady_clock::now() - start > timeout_of_files_;
      if (is_hung) std::cerr << "warning: the log is cut short, as its file does not answer\n";
      if (is_hung || gives_up()) return flush(a_while);
    }
  }
  return true;
}

bool BackgroundOutput::flush(std::chrono::milliseconds timeout) {
  const bool has_written_errors = buffers().err.flush(timeout);
  return buffers().out.flush(timeout) && has_written_errors;
}

}  // namespace lockstep::train

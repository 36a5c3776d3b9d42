#include <array>
#include <cerrno>
#include <map>
#include <set>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lockstep/internal/files.h"

#include "rendezvous/frames.h"
#include "rendezvous/store.h"

namespace lockstep::dist::internal {

using lockstep::internal::fail;
using lockstep::internal::FileDescriptor;
using lockstep::internal::last_system_error;
using lockstep::internal::reject;

namespace {

// Locks on single bytes of the file. The kernel drops a process's locks when it dies.
constexpr off_t access_byte = 0;    // Held by whoever is reading or writing.
constexpr off_t presence_byte = 1;  // Shared by all who have the store open.
// Every later byte stands for the entry that starts there, and is held by its writer.

/// Once it is in the file, entries stay when their writers go.
const char* const complete_key = "roll closed";

/// The file is the greeting, and then a record of key and value for each entry.
class FileStore final : public Store {
 public:
  FileStore(std::filesystem::path path, Deadline deadline)
      : path_(std::move(path)), deadline_(std::move(deadline)) {
    while (!try_to_join()) pause_between_polls(deadline_);
  }
  FileStore(const FileStore&) = delete;
  FileStore& operator=(const FileStore&) = delete;

  ~FileStore() override {
    const Deadline brief(Seconds(1));
    while (!set_lock(access_byte, F_WRLCK) && !brief.has_passed()) pause_between_polls(brief);
    if (set_lock(presence_byte, F_WRLCK)) unlink(path_.c_str());
  }

  bool insert(const std::string& key, const std::string& value) override {
    const FileLock lock(*this);
    read_new_entries();
    if (is_valid(key)) return false;
    if (!set_lock(read_up_to_, F_WRLCK)) reject_file("cannot lock");
    append(pack({key, value}));
    own_keys_.insert(key);
    return true;
  }

  std::optional<std::string> find(const std::string& key) override {
    if (!is_valid(key)) {
      const FileLock lock(*this);
      read_new_entries();
      if (!is_valid(key)) return std::nullopt;
    }
    return entries_[key].value;
  }

  void mark_complete() override { insert(complete_key, ""); }

 private:
  struct Entry {
    std::string value;
    off_t position = 0;
  };

  class FileLock {
   public:
    explicit FileLock(FileStore& store) : store_(store) {
      while (!store.set_lock(access_byte, F_WRLCK)) {
        if (errno != EAGAIN && errno != EACCES) store.reject_file("cannot lock");
        if (store.deadline_.has_passed()) fail("timed out locking {}", store.path_.string());
        pause_between_polls(store.deadline_);
      }
    }
    FileLock(const FileLock&) = delete;
    FileLock& operator=(const FileLock&) = delete;
    ~FileLock() { store_.set_lock(access_byte, F_UNLCK); }

   private:
    FileStore& store_;
  };

  /// False if the last rank of an earlier job removed the file just as we opened it.
  bool try_to_join() {
    file_ = FileDescriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (!file_.is_open()) reject_file("cannot open");
    const FileLock lock(*this);
    struct stat status{};
    if (fstat(file_.get(), &status) != 0) reject_file("cannot read");
    if (status.st_nlink == 0 && !deadline_.has_passed()) return false;

    const bool is_alone = set_lock(presence_byte, F_WRLCK);
    std::string start(max_untrusted_frame_bytes, '\0');
    if (S_ISREG(status.st_mode) && status.st_size == 0) {
      append(store_greeting);
    } else if (pread(file_.get(), start.data(), start.size(), 0) < 0 ||
               !version_in_greeting(start)) {
      reject("{} exists and is not a rendezvous file; name a path that is free", path_.string());
    } else if (is_alone) {
      reject("{} is a stale rendezvous file, left by a run that was killed; delete it",
             path_.string());
    } else {
      require_our_version(start, "the job in " + path_.string());
    }
    set_lock(presence_byte, F_RDLCK);
    return true;
  }

  bool set_lock(off_t byte, int16_t type) const {
    struct flock lock{
        .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1, .l_pid = 0};
    return fcntl(file_.get(), F_OFD_SETLK, &lock) == 0;
  }

  bool is_valid(const std::string& key) const {
    const auto entry = entries_.find(key);
    if (entry == entries_.end()) return false;
    if (own_keys_.contains(key) || entries_.contains(complete_key)) return true;
    struct flock lock{.l_type = F_RDLCK,
                      .l_whence = SEEK_SET,
                      .l_start = entry->second.position,
                      .l_len = 1,
                      .l_pid = 0};
    return fcntl(file_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
  }

  void append(std::string_view bytes) const {
    if (!lockstep::internal::write_all(file_.get(), bytes)) reject_file("cannot write");
  }

  void read_new_entries() {
    std::string bytes;
    std::array<char, 16384> block;
    for (ssize_t count = 1; count > 0; read_up_to_ += count) {
      count = pread(file_.get(), block.data(), block.size(), read_up_to_);
      if (count < 0) reject_file("cannot read");
      bytes.append(block.data(), static_cast<size_t>(count));
    }
    for (std::string_view unread = bytes; !unread.empty();) {
      const off_t position = read_up_to_ - std::ssize(unread);
      const auto key = take_frame(unread);
      const auto value = take_frame(unread);
      if (!key || !value) fail("the rendezvous file {} is damaged", path_.string());
      entries_[*key] = {*value, position};
    }
  }

  [[noreturn]] void reject_file(std::string_view problem) const {
    const std::string cause = last_system_error();
    reject("{} the rendezvous file {}: {}", problem, path_.string(), cause);
  }

  std::filesystem::path path_;
  Deadline deadline_;
  FileDescriptor file_;
  off_t read_up_to_ = store_greeting.size();
  std::map<std::string, Entry> entries_;
  std::set<std::string> own_keys_;
};

}  // namespace

std::unique_ptr<Store> open_file_store(const std::filesystem::path& path,
                                       const Deadline& deadline) {
  return std::make_unique<FileStore>(path, deadline);
}

}  // namespace lockstep::dist::internal

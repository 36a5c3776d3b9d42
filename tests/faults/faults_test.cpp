#include <array>
#include <chrono>
#include <deque>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/internal/files.h"

#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

using namespace std::chrono_literals;
using internal::FileDescriptor;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using Deeds = std::vector<std::string>;
using Text = ::testing::Matcher<std::string>;

enum class Meeting { tcp, file };

/// Processes of faulty_rank that meet in one place.
class Job {
 public:
  explicit Job(Meeting meeting = Meeting::tcp)
      : url(meeting == Meeting::tcp ? "tcp://127.0.0.1:" + std::to_string(port)
                                    : "file://" + (folder / "sync").string()) {}

  Job(const Deeds& deeds, Meeting meeting = Meeting::tcp, int seconds = 60) : Job(meeting) {
    timeout = seconds;
    for (size_t rank = 0; rank < deeds.size(); ++rank) start(rank, deeds.size(), {}, deeds[rank]);
  }

  Subprocess& start(size_t rank, size_t size, Environment variables = {},
                    const std::string& deed = "") {
    variables.insert({{"RANK", std::to_string(rank)}, {"WORLD_SIZE", std::to_string(size)}});
    return start(variables, deed);
  }

  Subprocess& start(const Environment& variables, const std::string& deed = "") {
    return ranks.emplace_back(Deeds{FAULTY_RANK, url, std::to_string(timeout), deed}, variables);
  }

  TempFolder folder;
  int port = free_port();
  std::string url;
  int timeout = 60;
  std::deque<Subprocess> ranks;
};

Finished expect_end(Subprocess& rank, int status, const Text& last_line) {
  const Finished finished = rank.wait(30s);
  EXPECT_EQ(finished.status, status) << finished.err;
  EXPECT_THAT(finished.last_error_line(), last_line);
  return finished;
}

void expect_others_to_fail(Job& job, size_t culprit, const Text& last_line) {
  for (size_t rank = 0; rank < job.ranks.size(); ++rank) {
    if (rank != culprit) expect_end(job.ranks[rank], 1, last_line);
  }
}

void expect_success(Subprocess& rank, const std::string& output) {
  EXPECT_THAT(expect_end(rank, 0, Not(HasSubstr("warning"))).out, HasSubstr(output));
}

void await_notice(const Subprocess& rank, const std::string& words) {
  for (int i = 0; i < 3000 && rank.err().find(words) == std::string::npos; ++i) {
    std::this_thread::sleep_for(10ms);
  }
  EXPECT_THAT(rank.err(), HasSubstr(words));
}

/// Listens at the port, or connects to it.
FileDescriptor open_socket(int port, bool listens) {
  FileDescriptor own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = loopback_address(port);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const int on = 1;
  setsockopt(own.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  EXPECT_EQ((listens ? bind : connect)(own.get(), generic, sizeof(address)), 0);
  if (listens) listen(own.get(), 8);
  return own;
}

TEST(Collectives, ACallThatDiffersIsNamedOnEveryRankAndEndsOnNone) {
  const std::vector<std::pair<Deeds, std::string>> cases = {
      {{"", "", "barrier"}, "all_reduce(float32[2560]), rank 2 called barrier()"},
      {{"", "larger", ""}, "[2560]), rank 1 called all_reduce(float32[100000])"},
      {{"empty", ""}, "rank 0 called all_reduce(float32[0]), rank 1 called all_reduce("},
      {{"", "int64"}, "[2560]), rank 1 called all_reduce(int64[2560])"},
      {{"", "max"}, "[2560]), rank 1 called all_reduce(float32[2560], max)"},
      {{"root 0", "root 0", "root 1"},
       "from rank 0), rank 2 called broadcast(float32[2560], from rank 1)"}};
  std::deque<Job> jobs;
  for (const auto& [deeds, calls] : cases) jobs.emplace_back(deeds);
  for (size_t index = 0; const auto& [deeds, calls] : cases) {
    Job& job = jobs[index++];
    for (size_t rank = 0; rank < deeds.size(); ++rank) {
      const Finished finished =
          expect_end(job.ranks[rank], 1,
                     AllOf(ContainsRegex("^error: collective [0-9]+ differs: rank . called"),
                           HasSubstr(calls)));
      EXPECT_EQ(finished.out, deeds[rank].empty() ? "did the deed\n" : "");
    }
  }
}

/// The culprit is rank 0, which the others report to, in a job that met in a file. Or it is rank 2.
Job job_with(size_t culprit, const std::string& deed, Deeds others = Deeds(3), int timeout = 60) {
  others[culprit] = deed;
  return Job(others, culprit == 0 ? Meeting::file : Meeting::tcp, timeout);
}

class Culprit : public ::testing::TestWithParam<int> {
 protected:
  static size_t culprit() { return GetParam(); }
  static std::string name() { return "rank " + std::to_string(culprit()); }
};
INSTANTIATE_TEST_SUITE_P(Rank, Culprit, ::testing::Values(0, 2),
                         ::testing::PrintToStringParamName());

TEST_P(Culprit, ThatRunsOutOfBatchesIsNamed) {
  Job job = job_with(culprit(), "leave");
  const auto message = HasSubstr("called all_reduce(float32[2560]), " + name() + " left the group");
  expect_others_to_fail(job, culprit(), message);
  expect_end(job.ranks[culprit()], 0, message);
}

TEST_P(Culprit, ThatIsKilledIsNamedWithinFiveSecondsAlsoByThoseWhoCompute) {
  Deeds others(culprit() == 0 ? 4 : 32);
  others[1] = "compute";
  Job job = job_with(culprit(), "die", others);
  job.ranks[culprit()].wait();
  const auto death = std::chrono::steady_clock::now();
  expect_others_to_fail(job, culprit(), HasSubstr("lost the connection to " + name() + " (killed"));
  EXPECT_LT(std::chrono::steady_clock::now() - death, 5s);
}

TEST_P(Culprit, ThatFailsIsNamedAndKeepsItsOwnError) {
  Job job = job_with(culprit(), "throw", {"compute", "compute", "compute"});
  expect_others_to_fail(job, culprit(),
                        HasSubstr(name() + " (it failed with an error of its own)"));
  expect_end(job.ranks[culprit()], 2, "error: a bad picture");
}

TEST(Culprits, ThatAreFrozenOrStuckAreNamedInAWarningAndAtTheTimeout) {
  std::array jobs = {job_with(0, "freeze", Deeds(3), 4), job_with(2, "freeze", Deeds(3), 4),
                     job_with(0, "compute", Deeds(3), 4), job_with(2, "compute", Deeds(3), 4)};
  for (size_t index = 0; index < jobs.size(); ++index) {
    const size_t culprit = index % 2 * 2;
    const std::string holdup =
        "rank " + std::to_string(culprit) +
        (index < 2 ? " (silent: frozen or cut off)" : " (yet to call collective ");
    expect_others_to_fail(jobs[index], culprit,
                          HasSubstr("timed out after 4 s waiting for " + holdup));
    EXPECT_THAT(jobs[index].ranks[1].err(),
                HasSubstr("warning: the group is held up by " + holdup));
  }
}

void turn_away_strangers(Meeting meeting) {
  const Environment ours = {{"LOCKSTEP_JOB", "ours"}, {"LOCKSTEP_TOKEN", "sesame"}};
  Job job(meeting);
  Subprocess& first = job.start(0, 3, ours);
  Subprocess& stopped = job.start(1, 3, ours);
  await_notice(first, "rank 0 is waiting for rank 2\n");

  expect_end(job.start(1, 3, ours), 2, HasSubstr("another process has joined as rank 1 already"));
  expect_end(job.start(2, 4, ours), 2,
             HasSubstr("world size of 4, but the ranks that are waiting have 3"));
  expect_end(job.start(2, 3, {{"LOCKSTEP_JOB", "theirs"}, {"LOCKSTEP_TOKEN", "sesame"}}), 2,
             AllOf(HasSubstr("another job"), HasSubstr("\"theirs\""), HasSubstr("\"ours\"")));
  expect_end(job.start(2, 3), 2, HasSubstr("has a token, and this rank has none"));
  expect_end(job.start(2, 3, {{"LOCKSTEP_TOKEN", "barley"}}), 2,
             AllOf(HasSubstr("does not have this rank's token"), Not(HasSubstr("barley"))));

  std::vector<FileDescriptor> strays;
  if (meeting == Meeting::file) {
    EXPECT_THAT(read_file(job.folder / "sync"), Not(HasSubstr("sesame")));
  } else {
    expect_end(job.start(0, 3, ours), 2, HasSubstr("the port is in use"));
    while (strays.size() < 300) strays.push_back(open_socket(job.port, false));
    EXPECT_TRUE(internal::write_all(strays.back().get(), "GET / HTTP/1.1\r\n\r\n"));
  }

  stopped.signal(SIGKILL);
  stopped.wait();
  Subprocess& restarted = job.start(1, 3, ours);
  Subprocess& last = job.start(2, 3, ours);
  for (Subprocess* rank : {&first, &restarted, &last}) expect_success(*rank, "sum 9");
}

TEST(Start, TurnsAwayWhoDoesNotBelongAndGoesOn) {
  const std::jthread by_file(turn_away_strangers, Meeting::file);
  turn_away_strangers(Meeting::tcp);
}

TEST(Start, UsesNoSharedMemoryIfOneRankDeclines) {
  for (const size_t declining : {0, 1}) {
    Job job;
    for (size_t rank = 0; rank < 3; ++rank) {
      job.start(rank, 3, {{"LOCKSTEP_SHARED_MEMORY", rank == declining ? "0" : "1"}});
    }
    for (Subprocess& rank : job.ranks) expect_success(rank, "sum 9");
  }
}

TEST(Start, TellsEveryRankWhoNeverCame) {
  std::array jobs = {Job(Meeting::tcp), Job(Meeting::file)};
  for (Job& job : jobs) {
    job.timeout = 2;
    for (const int rank : {0, 2}) job.start(rank, 3);
  }
  for (Job& job : jobs) {
    for (Subprocess& rank : job.ranks)
      expect_end(rank, 1, ContainsRegex("waiting for rank 1( to join)?$"));
  }
}

TEST(Start, NamesAStaleFileAndAFileOfAnotherVersion) {
  Job job(Meeting::file);
  Subprocess& first = job.start(0, 2);
  await_notice(first, "is waiting for rank 1");
  std::fstream(job.folder / "sync") << "lockstep rendezvous 9\n";
  expect_end(job.start(1, 2), 2, HasSubstr("speaks version 9 of Lockstep's protocol"));
  first.signal(SIGKILL);
  first.wait();
  expect_end(job.start(1, 2), 2, HasSubstr("is a stale rendezvous file"));
}

TEST(Start, NamesWhatElseListensAtThePort) {
  using namespace std::string_literals;
  Job job;
  job.timeout = 1;
  const FileDescriptor listener = open_socket(job.port, true);
  for (const auto& [reply, status, message] :
       {std::tuple("\x16\0\0\0lockstep rendezvous 9\n"s, 2, "speaks version 9"),
        std::tuple("HTTP/1.1 400 Bad Request\r\n"s, 2, "another program, not rank 0, listens"),
        std::tuple(""s, 1, "no answer")}) {
    Subprocess& rank = job.start(1, 2);
    const FileDescriptor connection(accept(listener.get(), nullptr, nullptr));
    EXPECT_TRUE(internal::write_all(connection.get(), reply));
    expect_end(rank, status, HasSubstr(message));
  }
}

TEST(Launchers, GiveTheRanksAndTellTheirJobsApart) {
  for (const auto& [rank, size, local_rank, id] :
       {std::array{"RANK", "WORLD_SIZE", "LOCAL_RANK", "TORCHELASTIC_RUN_ID"},
        std::array{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                   "PMIX_NAMESPACE"},
        std::array{"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "SLURM_JOB_ID"}}) {
    Job job;
    job.url = "env://";
    Environment variables = {
        {size, "2"}, {local_rank, "5"}, {"MASTER_PORT", std::to_string(job.port)}};
    if (std::string(rank) == "SLURM_PROCID") variables["SLURM_STEP_ID"] = "0";
    FileDescriptor torchruns_store;
    if (std::string(rank) == "RANK") {
      torchruns_store = open_socket(job.port, true);
      variables["TORCHELASTIC_USE_AGENT_STORE"] = "True";
    }
    const auto start = [&](Environment own) -> Subprocess& {
      own.insert(variables.begin(), variables.end());
      return job.start(own);
    };
    Subprocess& first = start({{rank, "0"}, {id, "7"}});
    expect_end(start({{rank, "1"}, {id, "8"}}), 2, HasSubstr("rank 1 belongs to job \"8"));
    expect_success(start({{rank, "1"}, {id, "7"}}), "local rank 5, sum 4");
    expect_success(first, "sum 4");
  }
}

TEST(Launchers, ThatSpanMachinesNeedAnAddress) {
  Job job;
  job.url = "env://";
  job.start({{"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "2"}, {"SLURM_STEP_NUM_NODES", "2"}});
  job.start({{"OMPI_COMM_WORLD_RANK", "1"},
             {"OMPI_COMM_WORLD_SIZE", "2"},
             {"OMPI_COMM_WORLD_LOCAL_SIZE", "1"}});
  job.start({{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}, {"MPI_LOCALNRANKS", "1"}});
  job.start({{"PMI_RANK", "1"},
             {"PMI_SIZE", "2"},
             {"SLURM_PROCID", "1"},
             {"SLURM_NTASKS", "2"},
             {"SLURM_STEP_ID", "0"},
             {"SLURM_STEP_NUM_NODES", "2"}});
  for (Subprocess& rank : job.ranks) expect_end(rank, 2, HasSubstr("in MASTER_ADDR"));
}

TEST(Start, TakesTheFirstUsableInterfaceOfAList) {
  Job job;
  job.start(0, 2, {{"GLOO_SOCKET_IFNAME", "lo,absent0"}});
  job.start(1, 2, {{"GLOO_SOCKET_IFNAME", "absent0, lo"}});
  for (Subprocess& rank : job.ranks) expect_success(rank, "sum 4");
  expect_end(job.start(0, 2, {{"GLOO_SOCKET_IFNAME", "absent0,absent1"}}), 2,
             HasSubstr("no interface \"absent0,absent1\""));
}

}  // namespace
}  // namespace lockstep::testing

// The library leaves the host's threads, signals, descriptors and output alone.
#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "redis/faults/fixtures.hpp"

namespace faults {
namespace {

using Names = std::set<std::string>;

Names entries_of(const std::string& directory) {
  Names names;
  for (const auto& entry : std::filesystem::directory_iterator{directory}) {
    names.insert(entry.path().filename());
  }
  return names;
}

/// The signal masks of the library's threads, which it names, by thread id.
std::map<std::string, std::uint64_t> library_threads() {
  std::map<std::string, std::uint64_t> masks;
  for (const std::string& id : entries_of("/proc/self/task")) {
    const std::string status = support::read_file("/proc/self/task/" + id + "/status");
    if (!status.starts_with("Name:\tlatchkey-")) continue;
    masks[id] = std::stoull(status.substr(status.find("SigBlk:") + 7), nullptr, 16);
  }
  return masks;
}

/// Each signal's handler, and whether this thread blocks it.
std::vector<std::pair<void (*)(int), int>> signal_settings() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  std::vector<std::pair<void (*)(int), int>> settings;
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    settings.emplace_back(action.sa_handler, sigismember(&blocked, number));
  }
  return settings;
}

class Guest : public Direct {
 protected:
  /// Makes the client start every kind of thread, and open every kind of connection.
  static void exercise(const Client& own) {
    const Lock watched{own, "watched", {.watchdog = true}};
    const Lock brief{own, "brief", {.ttl = 300ms, .watchdog = false}};
    const std::stop_token lost = brief.lost();
    std::atomic<bool> served = false;
    latchkey::async_acquire(own, "brief", kPatience, {},
                            [&](const std::exception_ptr&, Lock) { served = true; });
    EXPECT_EVENTUALLY(served && lost.stop_requested());
  }
};

TEST_F(Guest, AClientsLocksShareOneThread) {
  for (const Client& own : {client, Client{"unix://" + server.unix_socket()}}) {
    const std::size_t before = library_threads().size();
    Lock lock{own, "job"};
    EXPECT_TRUE(lock.extend(kLong));
    EXPECT_FALSE(support::granted(Lock::try_acquire(own, "job")));
    EXPECT_EQ(lock.release(), ReleaseResult::released);
    EXPECT_GT(support::fence_of(Lock(own, "job", {.fencing = true})), 0);
    EXPECT_EVENTUALLY(library_threads().size() == before + 1);
  }
}

TEST_F(Guest, OneWatchdogServesAllOfAClientsLocks) {
  ASSERT_EVENTUALLY(library_threads().empty());
  std::vector<Lock> locks;
  while (locks.size() < 100) {
    locks.emplace_back(rival, std::to_string(locks.size()), LockOptions{.watchdog = true});
  }
  EXPECT_EVENTUALLY(library_threads().size() == 1);
}

TEST_F(Guest, ItsThreadsBlockSignalsAndItChangesNoHandler) {
  const auto before = signal_settings();
  exercise(client);
  const auto threads = library_threads();
  EXPECT_GE(threads.size(), 3U);
  for (const auto& [id, mask] : threads) {
    for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGCHLD, SIGPIPE}) {
      EXPECT_TRUE(mask >> (number - 1) & 1U) << "signal " << number;
    }
  }
  EXPECT_EQ(signal_settings(), before);
}

TEST_F(Guest, SignalsNeitherEndNorStretchAWait) {
  const Lock holder{rival, "job"};
  EXPECT_TRUE(support::succeeds(support::fork_test([&] {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    sigaction(SIGALRM, &action, nullptr);
    const itimerval every_2_ms{{0, 2000}, {0, 2000}};
    setitimer(ITIMER_REAL, &every_2_ms, nullptr);

    const auto began = Clock::now();
    EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, "job", 200ms)));
    EXPECT_GE(Clock::now() - began, 200ms);
    EXPECT_LT(Clock::now() - began, 200ms + kSlack);
  })));
}

TEST_F(Guest, NoDescriptorCrossesExecOrOutlivesTheClient) {
  // Not from /proc, where the listing's own descriptor would show.
  const auto open_descriptors = [] {
    std::map<int, int> flags;
    for (int fd = 0; fd < 256; ++fd) {
      if (const int found = fcntl(fd, F_GETFD); found >= 0) flags[fd] = found;
    }
    return flags;
  };
  const auto before = open_descriptors();
  {
    const Client own = connect();
    exercise(own);
    const auto during = open_descriptors();
    EXPECT_GT(during.size(), before.size() + 1);
    for (const auto& [fd, flags] : during) {
      EXPECT_TRUE(before.contains(fd) || (flags & FD_CLOEXEC) != 0) << "descriptor " << fd;
    }
  }
  EXPECT_EVENTUALLY(open_descriptors() == before && library_threads().empty());
}

TEST_F(Guest, TheLineAboutALossRaisesNoSigpipe) {
  auto child = support::fork_test([&] {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    close(ends[0]);
    dup2(ends[1], STDERR_FILENO);
    static_cast<void>(std::signal(SIGPIPE, SIG_DFL));
    const Lock lock{Client{server.url()}, "job"};
    server.call({"DEL", "job"});
  });
  EXPECT_TRUE(support::succeeds(child));
}

TEST_F(Guest, ItWritesNothingEvenWhenThingsGoWrong) {
  auto child = support::fork_test([&] {
    dup2(STDOUT_FILENO, STDERR_FILENO);
    const Client quiet{server.url(), {.timeout = kHasty}};
    exercise(quiet);
    Lock lock{quiet, "job"};
    server.try_call({"SHUTDOWN", "NOSAVE"});
    EXPECT_EQ(lock.release(), ReleaseResult::unknown);
  });
  EXPECT_TRUE(support::succeeds(child));
  EXPECT_EQ(child.out(), "");
}

}  // namespace
}  // namespace faults

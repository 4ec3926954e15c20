#include "cli/guardian.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <new>

#include <latchkey/detail/deadline.hpp>

namespace latchkey::cli {

using detail::Clock;
using detail::Duration;
using detail::Millis;
using detail::Time;

/// In memory that the processes share.
struct Guardian::SharedState {
  static_assert(std::atomic<Time>::is_always_lock_free);

  detail::Deadline term;
  std::atomic<Time> kill;
  std::atomic<pid_t> group = 0;
  std::atomic<bool> parent_had_term = false;

  void kill_by(Time time) { kill = std::min(kill.load(), time); }
};

void Guardian::Unmap::operator()(SharedState* shared) const {
  ::munmap(shared, sizeof *shared);
}

Guardian::Guardian(Time deadline, Duration grace) : grace_{grace} {
  void* memory = ::mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_system("share memory with the guardian process");
  shared_.reset(new (memory) SharedState{detail::Deadline{deadline}, deadline + grace});

  pid_ = ::fork();
  if (pid_ < 0) fail_system("start the guardian process");
  if (pid_ == 0) run();
  ::setpgid(pid_, pid_);  // Out of reach of whatever stops or kills our own group.
}

Guardian::~Guardian() {
  if (pid_ < 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

bool Guardian::register_group() const noexcept {
  const pid_t group = ::getpid();
  shared_->group = group;
  // When the last holder of the pipe goes, one end closes first, and the kernel announces that to
  // the other end's owner with the signal of our choice.
  for (const int end : {kill_pipe_.reader.get(), kill_pipe_.writer.get()}) {
    ::fcntl(end, F_SETOWN, -group);
    ::fcntl(end, F_SETSIG, SIGKILL);
    ::fcntl(end, F_SETFL, O_ASYNC);
  }
  return !due();
}

bool Guardian::postpone(Time deadline) {
  if (!shared_->term.move_to(deadline, Clock::now())) return false;
  shared_->kill = deadline + grace_;
  return true;
}

bool Guardian::due() const {
  return shared_->term.remaining(Clock::now()) == Duration::zero();
}

void Guardian::end_group(Duration grace) {
  shared_->kill_by(Clock::now() + grace);
  stop_pipe_.writer = {};
}

Time Guardian::kill_time() const {
  return shared_->kill;
}

void Guardian::note_term() {
  shared_->parent_had_term = true;
}

void Guardian::dismiss() {
  for (const int end : {kill_pipe_.reader.get(), kill_pipe_.writer.get()}) ::fcntl(end, F_SETFL, 0);
}

bool Guardian::reaped(pid_t child) {
  if (child != pid_) return false;
  pid_ = -1;
  return true;
}

// The parent has threads, so only async-signal-safe calls may be made here.
void Guardian::run() noexcept {
  sigset_t all;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
  ::prctl(PR_SET_NAME, "lock-guardian");  // So that `pkill latchkey` spares it.
  stop_pipe_.writer = {};

  // In short sleeps, because poll's clock stands still while the machine is suspended.
  constexpr Millis longest_sleep{250};
  pollfd stop_pipe{stop_pipe_.reader.get(), POLLIN, 0};
  while (!due()) {
    const Millis left = std::chrono::ceil<Millis>(shared_->term.remaining(Clock::now()));
    if (::poll(&stop_pipe, 1, static_cast<int>(std::min(left, longest_sleep).count())) > 0) break;
  }

  shared_->kill_by(Clock::now() + grace_);
  const pid_t group = shared_->group;
  if (group == 0) ::_exit(0);
  ::kill(-group, SIGTERM);
  ::kill(-group, SIGCONT);
  while (::kill(-group, 0) == 0) {
    if (Clock::now() >= kill_time() || (shared_->parent_had_term && ::getppid() != parent_)) {
      ::kill(-group, SIGKILL);
      break;
    }
    ::poll(nullptr, 0, 2);
  }
  ::_exit(0);
}

}  // namespace latchkey::cli

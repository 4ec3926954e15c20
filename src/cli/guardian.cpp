#include "cli/guardian.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <new>

#include "cli/base.hpp"

namespace latchkey::cli {

namespace {

/// How long to wait after KILL. A process that is another user's, or stuck in the kernel, survives.
constexpr Duration timeout_after_kill = std::chrono::seconds{5};
constexpr int no_status = -1;

}  // namespace

/// In memory that the processes share.
struct Guardian::SharedState {
  static_assert(std::atomic<Time>::is_always_lock_free);

  Deadline term;
  std::atomic<Time> kill;
  std::atomic<pid_t> group = 0;
  std::atomic<bool> parent_had_term = false;
  std::atomic<int> fork_error = 0;
  std::atomic<int> exec_error = 0;
  std::atomic<int> exit_status = no_status;
  std::atomic<int> stop_signal = 0;

  void kill_by(Time time) {
    for (Time old = kill; time < old && !kill.compare_exchange_weak(old, time);) {
    }
  }
};

void Guardian::Unmap::operator()(SharedState* shared) const {
  ::munmap(shared, sizeof *shared);
}

Guardian::Guardian(Time deadline, Duration grace, Scope scope) : grace_{grace}, scope_{scope} {
  void* memory = ::mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_system("share memory with the guardian process");
  shared_.reset(new (memory) SharedState{Deadline{deadline}, deadline + grace});
}

Guardian::~Guardian() {
  if (pid_ < 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

int Guardian::start(const std::function<int()>& exec) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  // A shell that has made way for us with exec may have left children, such as a log's `tee`.
  if (siginfo_t any{}; ::waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) == 0) {
    descendants_.spare_current();
  }
  Pipe started = make_pipe();
  pid_ = ::fork();
  if (pid_ < 0) fail_system("start the guardian process");
  if (pid_ == 0) run(exec, started);

  started.writer = {};
  char none = 0;
  TEMP_FAILURE_RETRY(::read(started.reader.get(), &none, 1));
  errno = shared_->fork_error;
  if (errno != 0) fail_system("start the command");
  return shared_->exec_error;
}

pid_t Guardian::group() const {
  return shared_->group;
}

bool Guardian::postpone(Time deadline) {
  if (!shared_->term.move_to(deadline, Clock::now())) return false;
  shared_->kill = deadline + grace_;
  return true;
}

bool Guardian::due() const {
  return shared_->term.remaining(Clock::now()) == Duration::zero();
}

void Guardian::end_job(Duration grace) {
  shared_->kill_by(Clock::now() + grace);
  stop_pipe_.writer = {};
}

void Guardian::note_term() {
  shared_->parent_had_term = true;
}

void Guardian::dismiss() {
  for (const int end : {kill_pipe_.reader.get(), kill_pipe_.writer.get()}) ::fcntl(end, F_SETFL, 0);
}

Guardian::State Guardian::state() {
  // This reaps our other children too, of which PID 1 in a container gets many.
  int status = 0;
  for (pid_t child = 0; pid_ > 0 && (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
    if (child == pid_ && WIFSTOPPED(status)) {
      ::kill(pid_, SIGCONT);
    } else if (child == pid_ && WIFEXITED(status)) {
      pid_ = -1;
      state_ = status == 0 ? State::ended : State::survived_kill;
    } else if (child == pid_) {
      pid_ = -1;
      state_ = kill_job() ? State::guardian_killed : State::survived_kill;
    }
  }
  return state_;
}

std::optional<int> Guardian::exit_status() const {
  const int status = shared_->exit_status;
  return status == no_status ? std::nullopt : std::optional{status};
}

int Guardian::take_stop_signal() {
  return shared_->stop_signal.exchange(0);
}

// The parent has threads, so only async-signal-safe calls may be made from here on.

void Guardian::run(const std::function<int()>& exec, Pipe& started) noexcept {
  sigset_t signals;
  sigfillset(&signals);
  ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
  ::setpgid(0, 0);                        // Out of reach of whatever hits the parent's group.
  ::prctl(PR_SET_NAME, "lock-guardian");  // So that `pkill latchkey` spares it.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  stop_pipe_.writer = {};
  descendants_.spare_none();

  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  const int children = ::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
  const pid_t command = children < 0 ? -1 : ::fork();
  if (command == 0) run_command(exec);
  if (command < 0) {
    shared_->fork_error = errno;
    ::_exit(0);
  }
  ::setpgid(command, command);  // In both processes, since either may run first.
  shared_->group = command;
  started.writer = {};

  // In short sleeps, because poll's clock stands still while the machine is suspended.
  constexpr Millis longest_sleep{250};
  std::array<pollfd, 2> events{{{stop_pipe_.reader.get(), POLLIN, 0}, {children, POLLIN, 0}}};
  while (!due() && events[0].revents == 0) {
    const Millis left = std::chrono::ceil<Millis>(shared_->term.remaining(Clock::now()));
    ::poll(events.data(), events.size(), static_cast<int>(std::min(left, longest_sleep).count()));
    signalfd_siginfo signal{};
    if (::read(children, &signal, sizeof signal) > 0 && !reap()) ::_exit(0);
  }

  shared_->kill_by(Clock::now() + grace_);
  scope_ == Scope::descendants ? descendants_.terminate_with(command) : send_term(-command);
  while (reap() && (scope_ == Scope::descendants || group_exists())) {
    const bool orphaned = shared_->parent_had_term && ::getppid() != parent_;
    if (orphaned || Clock::now() >= shared_->kill.load()) ::_exit(kill_job() ? 0 : 1);
    ::poll(nullptr, 0, 2);
  }
  ::_exit(0);
}

void Guardian::run_command(const std::function<int()>& exec) noexcept {
  ::setpgid(0, 0);
  shared_->group = ::getpid();
  // When the last holder of the pipe goes, one end closes first, and the kernel announces that to
  // the other end's owner with the signal of our choice.
  for (const int end : {kill_pipe_.reader.get(), kill_pipe_.writer.get()}) {
    ::fcntl(end, F_SETOWN, -::getpid());
    ::fcntl(end, F_SETSIG, SIGKILL);
    ::fcntl(end, F_SETFL, O_ASYNC);
  }
  if (due()) ::_exit(exit_code::lost);
  shared_->exec_error = exec();
  ::_exit(exit_code::not_executable);
}

/// False if no child is left, and so no descendant.
bool Guardian::reap() {
  // Bounded, or a job that makes orphans without end could keep us from the deadline.
  for (int count = 0; count < 1000; ++count) {
    int status = 0;
    const pid_t child = ::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED);
    if (child <= 0) return child == 0;
    if (child != group() || exit_status()) continue;
    shared_->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
    if (WIFEXITED(status) || WIFSIGNALED(status)) shared_->exit_status = status;
    if (::getppid() == parent_) ::kill(parent_, SIGCHLD);
  }
  ::kill(::getpid(), SIGCHLD);
  return true;
}

bool Guardian::group_exists() const {
  return group() > 0 && (::kill(-group(), 0) == 0 || errno != ESRCH);
}

/// False if something survives.
bool Guardian::kill_job() {
  const Time limit = Clock::now() + timeout_after_kill;
  for (int pause = 1; Clock::now() < limit; pause = std::min(2 * pause, 50)) {
    if (group() > 0) ::kill(-group(), SIGKILL);
    const bool found = scope_ == Scope::descendants && descendants_.kill();
    if (!found && !group_exists()) return true;
    ::poll(nullptr, 0, pause);
    if (!reap()) return true;
  }
  return false;
}

}  // namespace latchkey::cli

#pragma once

#include <atomic>
#include <csignal>
#include <stop_token>
#include <thread>

#include "cli/base.hpp"

// `run` has no signal handlers: it blocks signals, and takes them when it is ready to.
namespace latchkey::cli {

/// Thrown to release everything before the program ends for a signal.
struct Interrupted {
  int signal = 0;
  /// The terminal sent it to the command in place of our own process group.
  bool for_our_group = false;

  /// The exit status. For SIGINT it doesn't return: a shell abandons a script or a loop only if
  /// its child died of that signal.
  [[nodiscard]] int pass_on() const;
};

/// Blocks, for good, the signals that would end the program, except those that it was started to
/// ignore. Make it before any thread.
class Signals {
 public:
  Signals();

  /// From now on `next` also gives the signals of job control and of the terminal.
  void watch_job_control();
  /// Takes the next signal; 0 if `limit` passes first.
  [[nodiscard]] int next(Duration limit) const;
  /// Makes `next` give SIGCHLD, which only ever means "look again". From any thread.
  static void wake();

  /// Stops this process, or its whole group, with `signal`, and returns when it is continued.
  /// False: it didn't stop, because there is no shell that could continue it.
  static bool suspend(int signal, bool whole_group);

  /// In a forked child: puts back what the program was started with.
  void restore() const noexcept;

 private:
  void watch(int signal);

  sigset_t watched_{};
  sigset_t original_{};
  bool ignored_children_ = false;
};

/// Turns a signal into the cancellation of a wait.
class Cancellation {
 public:
  explicit Cancellation(const Signals& signals);
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation() { join(); }

  [[nodiscard]] std::stop_token token() const { return source_.get_token(); }
  /// Leaves later signals pending. Throws Interrupted if one has come.
  void finish();

 private:
  void join();

  std::stop_source source_;
  std::atomic<bool> finished_ = false;
  int signal_ = 0;
  std::thread thread_;
};

/// Returns early if `stop` fires.
void sleep_for(Duration length, const std::stop_token& stop);

}  // namespace latchkey::cli

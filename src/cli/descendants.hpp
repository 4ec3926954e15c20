#pragma once

#include <sys/types.h>

#include <bitset>
#include <memory>

namespace latchkey::cli {

/// Sends TERM, and CONT so that it is acted on. A negative `target` is a process group.
void send_term(pid_t target);

/// Finds the calling process's descendants in /proc. If it is a subreaper, those are all that it
/// ever started, whatever became of their parents, groups and sessions. Without a /proc of its own
/// PID namespace it finds none.
///
/// All but the constructor are async-signal-safe.
class Descendants {
 public:
  /// Leaves those that it has now out of every later call, with their children.
  void spare_current();
  void spare_none() { spared_->reset(); }
  /// Sends TERM and CONT to `group`, and once to each that is not in it.
  void terminate_with(pid_t group);
  /// Sends KILL. One that is forking may leave a child, so repeat it until it says false: there
  /// are none, not even zombies.
  bool kill();

 private:
  using Set = std::bitset<std::size_t{1} << 22U>;  // Linux's PID_MAX_LIMIT.

  template <class Visit>
  void for_each(const Visit& visit);

  std::unique_ptr<Set> found_ = std::make_unique<Set>();
  std::unique_ptr<Set> spared_ = std::make_unique<Set>();
};

}  // namespace latchkey::cli

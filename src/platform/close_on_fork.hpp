#pragma once

namespace latchkey::detail {

/// While it lives, a forked child closes its copy of `fd`. A child never uses an inherited socket,
/// but its copy would keep the connection open after the parent has died, and the server would take
/// the parent's waiters for alive. Destroy it before closing `fd`.
class CloseOnFork {
 public:
  explicit CloseOnFork(int fd);
  CloseOnFork(const CloseOnFork&) = delete;
  CloseOnFork& operator=(const CloseOnFork&) = delete;
  ~CloseOnFork();

 private:
  int fd_;
};

}  // namespace latchkey::detail

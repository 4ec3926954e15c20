#pragma once

#include <sys/types.h>
#include <termios.h>

#include <optional>

#include "cli/base.hpp"

namespace latchkey::cli {

/// The controlling terminal, if there is one. Only one process group at a time can use it, and the
/// command has a group of its own. SIGTTOU must be blocked or ignored.
class Terminal {
 public:
  Terminal();

  /// Whether the command should have it without asking: it reads from it, and is in no pipeline
  /// whose other programs may need it.
  [[nodiscard]] static bool interactive();

  /// Whether our process group had it at the start.
  [[nodiscard]] bool was_ours() const noexcept { return modes_.has_value(); }

  /// Moves the foreground from one group to another. False if `from` doesn't have it. Safe in a
  /// forked child.
  bool pass(pid_t from, pid_t to) const noexcept;  // NOLINT(*-use-nodiscard)
  /// Undoes the raw mode that a killed command has left behind.
  void restore_modes() const;

 private:
  Descriptor device_;
  std::optional<termios> modes_;
};

}  // namespace latchkey::cli

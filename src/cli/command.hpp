#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace latchkey::cli {

/// A program and its arguments. No shell ever sees them, not even for a script without "#!".
class Command {
 public:
  /// Looks the program up in PATH, so that a typing error fails before any wait for the lock.
  explicit Command(std::vector<std::string> words);

  /// Starts it as the leader of a new process group, and returns once it runs. `child` is set
  /// even if exec then fails. `prepare` is called in the child, where it must be async-signal-safe;
  /// if it says false, the child exits.
  void start(std::optional<std::int64_t> fence, pid_t& child,
             const std::function<bool()>& prepare) const;

 private:
  std::vector<std::string> words_;
  std::string path_;
};

}  // namespace latchkey::cli

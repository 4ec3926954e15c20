#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace latchkey::cli {

/// A program and its arguments. As with execvp, a script without "#!" is run by /bin/sh.
class Command {
 public:
  /// Replaces the calling process, or returns an errno. Async-signal-safe.
  using Exec = std::function<int()>;

  /// Looks the program up in PATH, so that a typing error fails before any wait for the lock.
  explicit Command(std::vector<std::string> words);

  /// `spawn` is to call its argument in a new process, and return that call's errno, or 0.
  void start(std::optional<std::int64_t> fence, const std::function<int(const Exec&)>& spawn) const;

  /// The value of EnclosingRuns' variable for it.
  void set_held(std::string held) { held_ = std::move(held); }

 private:
  std::vector<std::string> words_;
  std::string path_;
  std::string held_;
};

}  // namespace latchkey::cli

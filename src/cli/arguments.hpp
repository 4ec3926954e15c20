#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include <latchkey/options.hpp>

#include "cli/report.hpp"

namespace latchkey::cli {

struct StoreArguments {
  std::vector<std::string> urls;  ///< Empty: from the environment.
  bool redlock = false;
  ClientOptions client;
  std::optional<std::string> password_file;  ///< Unset: from the environment.
};

/// Which lock to take, and how.
struct LockArguments {
  /// Unset: as long as it takes, but not for a server that is out from the start.
  std::optional<std::chrono::milliseconds> wait;
  int busy_code = exit_code::no;
  bool shared = false;
  std::optional<int> permits;
  bool verbose = false;
  bool no_fence = false;
  LockOptions options;  ///< Its `owner` is only the description.
};

struct RunArguments {
  std::vector<std::string> command;
  std::optional<std::chrono::milliseconds> once_per;
  bool retry_on_failure = false;
  bool leave_running = false;
};

struct ListArguments {
  int limit = 1000;  ///< 0: all, unsorted.
  bool watch = false;
};

struct BreakArguments {
  std::optional<std::string> token;
  bool keep_out = true;
  bool force = false;
  bool period = false;
};

struct BenchArguments {
  std::chrono::milliseconds duration = std::chrono::seconds{3};
  int concurrency = 16;
};

struct Arguments {
  enum class Action { run, acquire, release, list, status, break_lock, bench, doctor };

  Action action = Action::run;
  StoreArguments store;
  std::string name;  ///< For `list` the pattern; with a handoff, the name that is in it.
  std::optional<std::string> handoff;
  LockArguments lock;
  RunArguments run;
  ListArguments list;
  BreakArguments breaking;
  BenchArguments bench;
  bool json = false;
};

/// Empty after printing the help or the version. Throws a usage Failure.
std::optional<Arguments> parse_arguments(std::vector<std::string> words);

}  // namespace latchkey::cli

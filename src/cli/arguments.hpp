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
  LockOptions options;  ///< Its `owner` is only the description.
};

struct RunArguments {
  std::vector<std::string> command;
  std::optional<std::chrono::milliseconds> once_per;
  bool leave_running = false;
};

struct BenchArguments {
  std::chrono::milliseconds duration = std::chrono::seconds{3};
  int concurrency = 16;
};

struct Arguments {
  enum class Action { run, status, break_lock, bench, doctor };

  Action action = Action::run;
  StoreArguments store;
  std::string name;
  LockArguments lock;
  RunArguments run;
  BenchArguments bench;
  bool json = false;
  std::string token;
};

/// Empty after printing the help or the version. Throws a usage Failure.
std::optional<Arguments> parse_arguments(std::vector<std::string> words);

}  // namespace latchkey::cli

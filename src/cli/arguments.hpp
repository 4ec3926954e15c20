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
};

struct RunArguments {
  std::vector<std::string> command;
  std::chrono::milliseconds wait = std::chrono::milliseconds::max();
  int busy_code = exit_code::no;
  bool shared = false;
  std::optional<int> permits;
  std::optional<std::chrono::milliseconds> once_per;
  LockOptions lock;
};

struct Arguments {
  enum class Action { run, status, break_lock, doctor };

  Action action = Action::run;
  StoreArguments store;
  std::string name;
  RunArguments run;
  bool json = false;
  std::string token;
};

/// Empty after printing the help or the version. Throws a usage Failure.
std::optional<Arguments> parse_arguments(std::vector<std::string> words);

}  // namespace latchkey::cli

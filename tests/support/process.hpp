#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/wait.hpp"

namespace support {

struct ProcessOptions {
  /// Changes to this process's environment: "NAME=value" sets, "NAME" removes.
  std::vector<std::string> env = {};
  /// All of the standard input.
  std::string input = {};
  /// Start a session, so that the child has no terminal and leads a process group of its own.
  bool new_session = false;
};

/// A child process. It is killed by the destructor, and by the kernel if this process dies first.
/// Its output is captured in memory and can be read at any time. Not thread-safe.
class Process {
 public:
  /// Runs argv[0], found as by find_program(), with default signal handling and no shell.
  explicit Process(const std::vector<std::string>& argv, const ProcessOptions& options = {});

  /// Runs `body` in a forked child, which exits with its result (or 1 after an exception) and runs
  /// no outer destructors. Only standard output is captured. The child dies with the calling
  /// thread. It may query a server with call(), but must not control servers or proxies.
  static Process fork(const std::function<int()>& body);

  Process(Process&& other) noexcept;
  Process& operator=(Process&& other) noexcept;
  ~Process();

  pid_t pid() const;
  bool running();
  /// Does nothing once the process has ended.
  void signal(int number);
  /// SIGSTOP. Returns once the process has stopped.
  void pause();
  void resume();
  /// SIGKILL. Returns once the process has gone.
  void kill();
  /// The exit status as a shell gives it: 128 + N after signal N. Throws if `limit` passes first.
  int wait(std::chrono::milliseconds limit = kPatience);

  /// Everything written so far to standard output, and to standard error.
  std::string out() const;
  std::string err() const;
  /// Waits for `text` on either stream. Throws, with the output, if it does not come.
  void wait_for_output(std::string_view text);

 private:
  Process();

  struct State;
  std::unique_ptr<State> state_;
};

struct Finished {
  int status = 0;
  std::string out = {};
  std::string err = {};
};

/// Runs a program to its end.
Finished run(const std::vector<std::string>& argv, const ProcessOptions& options = {});

/// The path of a program, from PATH or /usr/sbin unless `name` has a slash. Throws if it is
/// missing.
std::string find_program(const std::string& name);

}  // namespace support

#include "cli/command.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <sstream>

#include "cli/base.hpp"
#include "cli/enclosing_runs.hpp"
#include "cli/report.hpp"
#include "cli/secrets.hpp"
#include "cli/typed.hpp"

namespace latchkey::cli {
namespace {

/// A missing program may be a whole shell line or an assignment, with a password in the rest.
std::string shown_program(const std::string& program) {
  const std::string safe = without_password(program);
  if (::access(program.c_str(), F_OK) == 0) return quote(safe);
  const std::size_t end = safe.find_first_of("= \t\n");
  return quote(end == std::string::npos ? safe : safe.substr(0, end + 1) + "...");
}

[[noreturn]] void fail_to_run(const std::string& program, int error, std::string_view hint = {}) {
  throw Failure{
      error == ENOENT ? exit_code::not_found : exit_code::not_executable,
      "cannot run " + shown_program(program) + ": " + errno_text(error) + std::string{hint}};
}

/// The errno that keeps `path` from running, or 0.
int obstacle(const std::string& path) {
  struct stat file {};
  if (::stat(path.c_str(), &file) != 0) return errno;
  if (S_ISDIR(file.st_mode)) return EISDIR;
  return ::access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

std::string locate(const std::string& program) {
  int error = ENOENT;
  if (program.find('/') != std::string::npos) {
    error = obstacle(program);
    if (error == 0) return program;
  } else {
    const char* search = std::getenv("PATH");
    std::istringstream directories{std::string{search != nullptr ? search : "/bin:/usr/bin"} + ':'};
    for (std::string directory; std::getline(directories, directory, ':');) {
      std::string path = (directory.empty() ? "." : directory) + '/' + program;
      const int found = obstacle(path);
      if (found == 0) return path;
      if (found == EACCES && ::access(path.c_str(), F_OK) == 0) error = found;
    }
  }
  const bool shell_line = program.find_first_of(" |;") != std::string::npos;
  const bool assignment = program.find('=') != std::string::npos;
  if (const std::string_view flaw = flaw_in(program); !flaw.empty()) {
    fail_to_run(program, error, "; its name " + std::string{flaw});
  }
  fail_to_run(program, error,
              shell_line   ? "; for a shell's syntax, give -c '...' or run sh -c '...'"
              : assignment ? "; to set a variable, put env before it"
                           : "");
}

std::vector<std::string> environment_with(std::optional<std::int64_t> fence,
                                          const std::string& held) {
  const std::string fence_is = "LATCHKEY_FENCE=";
  const std::string held_is = std::string{EnclosingRuns::variable} + '=';
  std::vector<std::string> entries{held_is + held};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // An inherited fence belongs to an outer `latchkey run`.
    const std::string_view text{*entry};
    if (!text.starts_with(fence_is) && !text.starts_with(held_is)) entries.emplace_back(text);
  }
  if (fence) entries.push_back(fence_is + std::to_string(*fence));
  return entries;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Command::Command(std::vector<std::string> words)
    : words_{std::move(words)}, path_{locate(words_.front())} {}

void Command::start(std::optional<std::int64_t> fence,
                    const std::function<int(const Exec&)>& spawn) const {
  const std::vector<std::string> environment = environment_with(fence, held_);
  std::vector<std::string> script{"/bin/sh", "--", path_};
  script.insert(script.end(), words_.begin() + 1, words_.end());
  const std::vector<char*> argv = pointers_to(words_);
  const std::vector<char*> script_argv = pointers_to(script);
  const std::vector<char*> envp = pointers_to(environment);

  const int error = spawn([&] {
    ::execve(path_.c_str(), argv.data(), envp.data());
    if (errno == ENOEXEC) ::execve(script_argv.front(), script_argv.data(), envp.data());
    return errno;
  });
  if (error == 0) return;
  fail_to_run(words_.front(), error,
              error == ENOENT ? "; its interpreter is missing, or it has Windows line ends" : "");
}

}  // namespace latchkey::cli

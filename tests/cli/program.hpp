#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/gtest.hpp"
#include "support/redis_server.hpp"

namespace cli_test {

using support::Finished;
using support::Process;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

inline Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

/// The end of a `run` command line.
inline Words shell(const std::string& script) {
  return {"--", "sh", "-c", script};
}

/// Whether the process has ended. Nobody may be there to reap it.
inline bool gone(pid_t pid) {
  const std::string stat = support::read_file("/proc/" + std::to_string(pid) + "/stat");
  return stat.empty() || stat.find(") Z ") != std::string::npos;
}

/// The number after `label` in the process's output, once it is there.
inline pid_t pid_after(Process& process, const std::string& label) {
  process.wait_for_output(label);
  const std::string out = process.out();
  return std::stoi(out.substr(out.find(label) + label.size()));
}

/// The number after `label`; throws if there is none.
inline double number_after(const std::string& text, const std::string& label) {
  return std::stod(text.substr(text.find(label)).substr(label.size()));
}

inline testing::AssertionResult ended(const Finished& result, int status, const std::string& text) {
  if (result.status == status && (result.out + result.err).find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "wanted " << status << " and \"" << text << "\", got " << result.status << " and:\n"
         << result.out << result.err;
}

/// Makes a server that may evict about 95% full.
inline void nearly_fill(const support::RedisServer& server) {
  server.call({"SETRANGE", "filler", "50000000", "x"});
  server.call({"CONFIG", "SET", "maxmemory-policy", "volatile-lru"});
  const auto used = std::stoll(server.info("used_memory"));
  server.call({"CONFIG", "SET", "maxmemory", std::to_string(used / 95 * 100)});
}

/// Runs the program, with no terminal and with no server but those that the test names.
class Program : public testing::Test {
 protected:
  Process start(const Words& words) const {
    return Process{Words{LATCHKEY_PROGRAM} + words, options()};
  }

  Finished latchkey(const Words& words) const {
    return support::run(Words{LATCHKEY_PROGRAM} + words, options());
  }

  /// A `run` that has its lock, and keeps it until it gets a signal.
  Process hold(const Words& words) const {
    Process holder = start(Words{"run"} + words + shell("echo holding; exec sleep 100"));
    holder.wait_for_output("holding");
    return holder;
  }

  void wait_for_waiters(const std::string& name, int count) const {
    support::wait_until("the queue's length", [&] {
      return ended(latchkey({"status", "--json", name}), 0,
                   "\"waiters\":" + std::to_string(count) + ',');
    });
  }

  /// The token of the holder whose owner is this process.
  std::string token_of(const Process& holder, const std::string& name,
                       const Words& store = {}) const {
    const std::string out = latchkey(store + Words{"status", name}).out;
    const std::size_t owner = out.rfind(':' + std::to_string(holder.pid()) + '\n');
    const std::size_t from = out.rfind("  token ", owner) + 8;
    return out.substr(from, out.find(' ', from) - from);
  }

  support::ProcessOptions options() const {
    return {.env = Words{"LATCHKEY_URL", "REDIS_URL", "LATCHKEY_PREFIX", "LATCHKEY_PASSWORD_FILE",
                         "SHELL"} +
                   env,
            .new_session = true};
  }

  void use(const std::string& url) { env.push_back("LATCHKEY_URL=" + url); }

  Words env;
};

class ProgramOnRedis : public Program {
 protected:
  ProgramOnRedis() { use(redis.url()); }

  /// From now on the program logs in as a user with these rules.
  void use_acl(const Words& rules) {
    redis.call(Words{"ACL", "SETUSER", "app", "on", ">secret", "resetchannels"} + rules);
    use("redis://app:secret@" + redis.address());
  }

  support::RedisServer redis;
};

}  // namespace cli_test

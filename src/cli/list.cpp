#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <iomanip>
#include <sstream>
#include <thread>
#include <utility>

#include <latchkey/list.hpp>

#include "cli/actions.hpp"
#include "cli/base.hpp"
#include "cli/lock_table.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {
namespace {

using namespace std::chrono_literals;

/// A line on a terminal that is rewritten while a long listing goes on, and erased at its end.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void update(std::uint64_t keys, std::size_t locks) {
    if (!terminal_ || Clock::now() < next_) return;
    next_ = Clock::now() + 200ms;
    shown_ = true;
    const std::string line = "\r\x1b[Klatchkey: " + std::to_string(locks) + " locks in about " +
                             std::to_string(keys) + " keys so far";
    std::fputs(line.c_str(), stderr);
  }

  void erase() {
    if (std::exchange(shown_, false)) std::fputs("\r\x1b[K", stderr);
  }

 private:
  const bool terminal_ = ::isatty(STDERR_FILENO) == 1;
  Time next_ = Clock::now() + 500ms;
  bool shown_ = false;
};

class Listing {
 public:
  explicit Listing(const Arguments& arguments)
      : arguments_{arguments},
        pattern_{arguments.name.empty() ? "*" : arguments.name},
        client_{open_store(arguments.store).client} {}

  /// `before` is printed once the result is there, so that a screen is not blank meanwhile.
  void show(std::size_t limit, const std::string& before = {}) const {
    const std::size_t found = limit == 0 ? print_as_found(before) : print_ranked(limit, before);
    if (found == 0 && !arguments_.json) print(nothing_found() + '\n');
    if (limit > 0 && found > limit) {
      say("these are the first " + std::to_string(limit) + " of " + std::to_string(found) +
          " locks; --limit 0 shows all");
    }
  }

  [[noreturn]] void watch() const {
    for (bool first = true;; first = false) {
      auto limit = static_cast<std::size_t>(arguments_.list.limit);
      std::string before = first ? "" : "\n";
      if (winsize size{}; !arguments_.json && ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
        // The time, the heading, the note on the limit and the cursor take a line each.
        if (limit > 0 && size.ws_row > 4) limit = std::min<std::size_t>(limit, size.ws_row - 4U);
        before = "\x1b[H\x1b[J";
      }
      try {
        show(limit, arguments_.json ? before : before + time_of_day() + '\n');
      } catch (const Error& error) {
        if (error.code() != Errc::unavailable) throw;
        say(message_of(error));
      }
      std::this_thread::sleep_for(2s);
    }
  }

 private:
  static std::string time_of_day() {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    std::ostringstream text;
    text << std::put_time(::localtime_r(&now, &local), "%F %T");
    return text.str();
  }

  [[nodiscard]] std::size_t print_ranked(std::size_t limit, const std::string& before) const {
    Ranking ranking{limit, arguments_.json};
    Progress progress;
    latchkey::list(client_, pattern_, [&](const ListPage& page) {
      for (const ListedLock& lock : page.locks) ranking.add(lock);
      progress.update(page.keys_examined, ranking.found());
      return true;
    });
    progress.erase();
    print(before + ranking.text());
    return ranking.found();
  }

  [[nodiscard]] std::size_t print_as_found(const std::string& before) const {
    constexpr std::size_t width = 32;
    print(before);
    std::size_t found = 0;
    Progress progress;
    latchkey::list(client_, pattern_, [&](const ListPage& page) {
      std::string text;
      for (const ListedLock& lock : page.locks) {
        if (found++ == 0 && !arguments_.json) text += Row::heading().text(width);
        text += Row::of(lock, arguments_.json).text(width);
      }
      if (!text.empty()) progress.erase();
      print(text);
      progress.update(page.keys_examined, found);
      return true;
    });
    return found;
  }

  [[nodiscard]] std::string nothing_found() const {
    const std::string& prefix = arguments_.store.client.prefix;
    std::string text = "no lock is held";
    if (!prefix.empty()) text += " under the prefix " + quote(prefix);
    if (pattern_ == "*") return text;
    text += " whose name matches " + quote(pattern_);
    if (pattern_.find('*') == std::string::npos) text += "; a * stands for any text";
    return text;
  }

  const Arguments& arguments_;
  const std::string pattern_;
  const Client client_;
};

}  // namespace

int list(const Arguments& arguments) {
  const Listing listing{arguments};
  if (arguments.list.watch) listing.watch();
  listing.show(static_cast<std::size_t>(arguments.list.limit));
  return 0;
}

}  // namespace latchkey::cli

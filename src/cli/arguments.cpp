#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <limits>

#include <latchkey/detail/text.hpp>

#include "cli/duration.hpp"

namespace latchkey::cli {
namespace {

constexpr int most = std::numeric_limits<int>::max();

constexpr const char* run_footer =
    R"(Example: latchkey run -n backup -- rsync -a /data/ vault:/data/

Durations read like 500ms, 30s, 1.5 (seconds), 1h30m or 1d. The command gets
LATCHKEY_FENCE, and is stopped if the lock is lost.

Exit status: the command's, or 128 + the signal that ended it; 1 busy, 64 usage,
69 outage, 71 system error, 75 lock lost, 76 refused, 77 denied, 126 not
executable, 127 not found.)";

/// An option with one value. `take` sees each use, in order.
CLI::Option* add_value(CLI::App& app, const std::string& names, const std::string& type,
                       const std::string& help, const std::function<void(std::string)>& take) {
  return app.add_option(names)
      ->description(help)
      ->type_name(type)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(take);
}

std::string last_name(const std::string& names) {
  return names.substr(names.rfind(',') + 1);
}

template <class Target>
CLI::Option* add_duration(CLI::App& app, const std::string& names, Target& target,
                          const std::string& help) {
  return add_value(app, names, "DURATION", help, [names, &target](const std::string& text) {
    target = parse_duration(last_name(names), text);
  });
}

// CLI11's own conversion reads 010 as eight.
template <class Target>
CLI::Option* add_number(CLI::App& app, const std::string& names, Target& target, int low, int high,
                        const std::string& help) {
  return add_value(app, names, "N", help, [=, &target](const std::string& typed) {
    const std::string text = CLI::detail::trim_copy(typed);
    int number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || end != text.data() + text.size() || number < low || number > high) {
      fail_usage(last_name(names) + ' ' + detail::quote(typed) + " is not a whole number from " +
                 std::to_string(low) + " to " + std::to_string(high));
    }
    target = number;
  });
}

void add_store_options(CLI::App& app, StoreArguments& store) {
  const std::string group = "Server";
  add_value(app, "--url", "URL", "Redis or etcd (default: $LATCHKEY_URL, then $REDIS_URL)",
            [&store](std::string url) { store.urls.push_back(std::move(url)); })
      ->group(group);
  app.add_flag("--redlock", store.redlock, "Lock a majority of several --url")->group(group);
  add_value(app, "--prefix", "TEXT", "Put before the name to make its key",
            [&store](std::string prefix) { store.client.prefix = std::move(prefix); })
      ->group(group);
  add_duration(app, "--timeout", store.client.timeout, "Limit on one request (default: 2s)")
      ->group(group);
}

void add_run_options(CLI::App& app, RunArguments& run, bool& nonblock) {
  app.add_flag("-n,--nb,--nonblock,--nonblocking", nonblock, "Don't wait if the lock is busy");
  auto* wait = add_duration(app, "-w,--wait", run.wait, "Wait at most this long");
  add_number(app, "-E,--conflict-exit-code", run.busy_code, 0, 255,
             "Exit status when busy (default: 1)");
  auto* exclusive =
      app.add_flag("-x,-e,--exclusive")->description("Be the only holder (the default)");
  auto* shared = app.add_flag("-s,--shared", run.shared, "Take a read lock")->excludes(exclusive);
  auto* permits = add_number(app, "--permits", run.permits, 1, most, "Be one of at most N holders")
                      ->excludes(exclusive, shared);
  add_duration(app, "--ttl", run.lock.ttl, "Length of the renewed lease (default: 30s)");
  add_duration(app, "--max-hold", run.lock.max_hold, "Stop the command to be done by then");
  add_duration(app, "--once-per", run.once_per, "Run once per period across all hosts")
      ->excludes(wait, shared, permits);
  add_number(app, "--replicas", run.lock.replicas, 0, most, "Replicas that must confirm the lock");
  app.footer(run_footer);
}

/// Shows what CLI11 is never given: the words after "--".
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string name) const override {
    if (app->get_name() == "run") return "Usage: latchkey run [OPTIONS] NAME -- COMMAND...\n";
    return Formatter::make_usage(app, std::move(name));
  }
  std::string make_option_usage(const CLI::Option* option) const override {
    return option->get_name(true);
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_items_expected_max() == 0 ? "" : ' ' + option->get_type_name();
  }
};

void refuse_extras(const CLI::App& app, bool runs) {
  const std::vector<std::string> extras = app.remaining(true);
  if (extras.empty()) return;
  const std::string& word = extras.front();
  if (word.starts_with('-')) fail_usage("unknown option " + detail::quote(word) + "; see --help");
  if (app.get_subcommands().empty()) {
    fail_usage("unknown subcommand " + detail::quote(word) + "; use run, status, break or doctor");
  }
  fail_usage("unexpected argument " + detail::quote(word) +
             (runs ? "; put -- before the command" : "; see --help"));
}

/// For "--prefix=", as a script with an empty variable writes it, CLI11 would take the next word.
void split_empty_values(std::vector<std::string>& words) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with("--") || word->find('=') != word->size() - 1) continue;
    word->pop_back();
    word = words.emplace(word + 1);
  }
}

std::optional<Arguments> parse(std::vector<std::string> words) {
  using Action = Arguments::Action;
  Arguments arguments;
  std::optional<std::string> name;
  bool nonblock = false;

  CLI::App app{"Locks across machines, on Redis or etcd.", "latchkey"};
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("-V,--version", "latchkey " LATCHKEY_VERSION);
  app.allow_extras()->require_subcommand(0, 1);
  add_store_options(app, arguments.store);
  const auto add = [&](const char* word, Action action, const char* help) -> CLI::App& {
    CLI::App& sub = *app.add_subcommand(word, help);
    sub.preparse_callback([&arguments, action](std::size_t) { arguments.action = action; });
    if (action != Action::doctor) {
      sub.add_option("NAME")->description("The lock")->each([&name](std::string text) {
        name = std::move(text);
      });
    }
    add_store_options(sub, arguments.store);
    return sub;
  };
  add_run_options(add("run", Action::run, "Run a command while holding a lock"), arguments.run,
                  nonblock);
  add("status", Action::status, "Show who holds a lock")
      .add_flag("--json", arguments.json, "Print one JSON object");
  add_value(add("break", Action::break_lock, "Take a lock away from its holder"), "--token",
            "TOKEN", "The holder's token, as status shows it",
            [&arguments](std::string token) { arguments.token = CLI::detail::trim(token); })
      ->required();
  add("doctor", Action::doctor, "Check how well the server suits locks")
      .add_flag("--json", arguments.json, "Print the findings as JSON");

  const auto dashes = std::find(words.begin(), words.end(), "--");
  std::vector<std::string> tail{dashes == words.end() ? dashes : dashes + 1, words.end()};
  words.erase(dashes, words.end());
  split_empty_values(words);
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::CallForVersion& version) {
    print(std::string{version.what()} + '\n');
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail_usage(detail::printable(error.what()) + "; see --help");
  }

  const bool runs = arguments.action == Action::run;
  refuse_extras(app, runs);
  if (app.get_subcommands().empty()) fail_usage("say run, status, break or doctor; see --help");
  if (arguments.action != Action::doctor) {
    // A name that looks like an option stands after a "--" of its own.
    if (!name && !tail.empty() && (!runs || (tail.size() > 1 && tail[1] == "--"))) {
      name = tail.front();
      tail.erase(tail.begin(), tail.begin() + (runs ? 2 : 1));
    }
    if (!name) fail_usage("the lock's NAME is missing; see --help");
    arguments.name = std::move(*name);
  }
  if (runs && tail.empty()) fail_usage("the command is missing: latchkey run NAME -- COMMAND...");
  if (!runs && !tail.empty()) fail_usage("unexpected argument " + detail::quote(tail.front()));
  arguments.run.command = std::move(tail);
  if (nonblock) arguments.run.wait = {};
  return arguments;
}

}  // namespace

std::optional<Arguments> parse_arguments(std::vector<std::string> words) {
  try {
    return parse(std::move(words));
  } catch (const Failure& failure) {
    // A usage error quotes the bad argument, which must not put a password into logs or cron's
    // mail.
    for (const char* sign : {"://", "@", "password"}) {
      if (std::string_view{failure.what()}.find(sign) != std::string_view::npos) {
        fail_usage(
            "an argument that may hold a password is out of place; a URL, with its password, goes "
            "after --url");
      }
    }
    throw;
  }
}

}  // namespace latchkey::cli

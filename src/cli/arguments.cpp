#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <limits>

#include <latchkey/detail/text.hpp>

#include "cli/command_line.hpp"
#include "cli/duration.hpp"
#include "cli/secrets.hpp"

namespace latchkey::cli {
namespace {

using namespace std::chrono_literals;
using Action = Arguments::Action;

constexpr int most = std::numeric_limits<int>::max();

constexpr const char* run_footer =
    R"(Example: latchkey run -n backup -- rsync -a /data/ vault:/data/

Durations read like 500ms, 30s, 1.5 (seconds), 1h30m or 1d. The command gets
LATCHKEY_FENCE, and is stopped if the lock is lost.

Exit status: the command's, or 128 + the signal that ended it; 1 busy, 64 usage,
69 outage, 71 system error, 75 lock lost, 76 refused, 77 denied, 126 not
executable, 127 not found.)";

std::string variable_or(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

/// An option with one value. `take` sees each use, in order.
CLI::Option* add_value(CLI::App& app, const std::string& names, const std::string& type,
                       const std::string& help, const std::function<void(std::string)>& take) {
  return app.add_option(names)
      ->description(help)
      ->type_name(type)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(take);
}

template <class Target>
CLI::Option* add_text(CLI::App& app, const std::string& names, const std::string& type,
                      Target& target, const std::string& help) {
  return add_value(app, names, type, help,
                   [&target](std::string text) { target = std::move(text); });
}

std::string last_name(const std::string& names) {
  return names.substr(names.rfind(',') + 1);
}

template <class Target>
CLI::Option* add_duration(CLI::App& app, const std::string& names, Target& target,
                          const std::string& help,
                          decltype(parse_duration)* parse = parse_duration) {
  return add_value(app, names, "DURATION", help, [names, &target, parse](const std::string& text) {
    refuse_if_secret(text);
    target = parse(last_name(names), text);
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
      fail_usage(last_name(names) + ' ' + quote_argument(typed) + " is not a whole number from " +
                 std::to_string(low) + " to " + std::to_string(high));
    }
    target = number;
  });
}

/// CLI11 is given only the options, so it can't show the rest by itself.
class HelpFormatter final : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string usage) : usage_{std::move(usage)} {}
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: latchkey " + usage_ + '\n';
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_items_expected_max() == 0 ? "" : ' ' + option->get_type_name();
  }

 private:
  std::string usage_;
};

OptionSyntax syntax_of(const CLI::App& app) {
  OptionSyntax syntax;
  for (const CLI::Option* option : app.get_options()) {
    const bool takes_value = option->get_items_expected_max() > 0;
    for (const std::string& name : option->get_snames()) syntax['-' + name] = takes_value;
    for (const std::string& name : option->get_lnames()) syntax["--" + name] = takes_value;
  }
  return syntax;
}

class Parser {
 public:
  Parser() {
    arguments_.store.client.prefix = variable_or("LATCHKEY_PREFIX", "");
    app_.formatter(std::make_shared<HelpFormatter>("[OPTIONS] SUBCOMMAND ..."));
    app_.require_subcommand(0, 1)->footer("latchkey help SUBCOMMAND says more.");
    add_common_options(app_);

    add_run_options(add("run", Action::run, "Run a command while holding a lock",
                        " NAME [--] COMMAND...\n       latchkey run [OPTIONS] NAME -c STRING"));
    add("status", Action::status, "Show who holds a lock", " NAME")
        .add_flag("--json", arguments_.json, "Print one JSON object");
    add_break_options(
        add("break", Action::break_lock, "Take a lock away from its holder", " NAME"));
    add_bench_options(add("bench", Action::bench, "Measure a lock's round trip and rate", ""));
    CLI::App& doctor = add("doctor", Action::doctor, "Check how well the server suits locks", "");
    doctor.add_flag("--json", arguments_.json, "Print the findings as JSON");
    add_duration(doctor, "--ttl", arguments_.lock.options.ttl,
                 "Your locks' TTL, to compare with the failover time (default: 30s)");
  }

  std::optional<Arguments> parse(std::vector<std::string> words) {
    Syntax syntax{{"", syntax_of(app_)}};
    for (const CLI::App* sub : std::as_const(app_).get_subcommands({})) {
      syntax[sub->get_name()] = syntax_of(*sub);
    }
    CommandLine line = split_command_line(syntax, std::move(words));
    try {
      app_.parse(std::vector<std::string>{line.options.rbegin(), line.options.rend()});
    } catch (const CLI::CallForHelp&) {
      print(app_.help());
      return std::nullopt;
    } catch (const CLI::CallForVersion& version) {
      print(std::string{version.what()} + '\n');
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      fail_usage(detail::printable(error.what()) + "; see --help");
    }
    if (line.subcommand.empty()) fail_usage("say run, status or another subcommand; see --help");

    take_operands(line.operands);
    if (arguments_.action == Action::run) finish_run(std::move(line.command));
    if (nonblock_ || arguments_.run.once_per) arguments_.lock.wait = 0ms;
    return std::move(arguments_);
  }

 private:
  CLI::App& add(const std::string& word, Action action, const char* help, const char* operands) {
    CLI::App& sub = *app_.add_subcommand(word, help);
    sub.formatter(std::make_shared<HelpFormatter>(word + " [OPTIONS]" + operands))->footer("");
    sub.preparse_callback([this, action](std::size_t) { arguments_.action = action; });
    add_common_options(sub);
    return sub;
  }

  void add_common_options(CLI::App& app) {
    app.set_version_flag("-V,--version", "latchkey " LATCHKEY_VERSION,
                         "Print the version and exit");
    StoreArguments& store = arguments_.store;
    for (CLI::Option* option : {
             add_value(app, "--url", "URL",
                       "Redis or etcd (default: $LATCHKEY_URL, then $REDIS_URL)",
                       [&store](std::string url) { store.urls.push_back(std::move(url)); }),
             app.add_flag("--redlock", store.redlock, "Lock a majority of several --url"),
             add_text(app, "--password-file", "FILE", store.password_file,
                      "Holds the password (default: $LATCHKEY_PASSWORD_FILE)"),
             add_text(app, "--prefix", "TEXT", store.client.prefix,
                      "Put before each name (default: $LATCHKEY_PREFIX)"),
             add_duration(app, "--timeout", store.client.timeout,
                          "Limit on one request (default: 2s)"),
             add_duration(app, "--restart-grace", store.client.restart_grace,
                          "Locks are busy until the server has been up this long"),
         }) {
      option->group("Server");
    }
  }

  /// What every subcommand that takes a lock has.
  void add_lock_options(CLI::App& app, const char* ttl_help) {
    LockArguments& lock = arguments_.lock;
    app.add_flag("-n,--nb,--nonblock,--nonblocking", nonblock_, "Don't wait if the lock is busy");
    add_duration(app, "-w,--wait", lock.wait,
                 "Wait this long, or \"forever\", also through an outage", parse_wait);
    add_number(app, "-E,--conflict-exit-code", lock.busy_code, 0, 255,
               "Exit status when busy (default: 1)");
    add_duration(app, "--ttl", lock.options.ttl, ttl_help);
    add_text(app, "--owner", "TEXT", lock.options.owner, "Shown by status after the host and pid");
    add_replicas_option(app);
    app.add_flag("--verbose", lock.verbose, "Say how long it took to get the lock, or why not");
  }

  void add_replicas_option(CLI::App& app) {
    add_number(app, "--replicas", arguments_.lock.options.replicas, 0, most,
               "Replicas that must confirm the lock");
  }

  void add_run_options(CLI::App& app) {
    LockArguments& lock = arguments_.lock;
    add_lock_options(app, "Length of the renewed lease (default: 30s)");
    add_text(app, "-c,--command", "STRING", shell_line_, "Run this with $SHELL -c");
    auto* exclusive =
        app.add_flag("-x,-e,--exclusive")->description("Be the only holder (the default)");
    auto* shared = app.add_flag("-s,--shared", lock.shared, "Take a read lock");
    auto* permits =
        add_number(app, "--permits", lock.permits, 1, most, "Be one of at most N holders")
            ->excludes(exclusive, shared);
    add_duration(app, "--max-hold", lock.options.max_hold, "Stop the command to be done by then");
    add_duration(app, "--once-per", arguments_.run.once_per, "Run once per period across all hosts",
                 parse_period)
        ->excludes(app.get_option("--wait"), shared, permits);
    app.add_flag("-o,--close,--leave-running", arguments_.run.leave_running,
                 "Don't stop what the command leaves in the background");
    // As with flock, the last of -s and -x counts.
    app.callback([&app, &lock, exclusive, shared] {
      const std::vector<CLI::Option*>& order = app.parse_order();
      if (std::find(order.rbegin(), order.rend(), exclusive) <
          std::find(order.rbegin(), order.rend(), shared)) {
        lock.shared = false;
      }
    });
    app.footer(run_footer);
  }

  void add_break_options(CLI::App& app) {
    add_value(app, "--token", "TOKEN", "The holder's token, as status shows it",
              [this](std::string token) { arguments_.token = CLI::detail::trim(token); })
        ->required();
  }

  void add_bench_options(CLI::App& app) {
    add_duration(app, "--duration", arguments_.bench.duration, "How long to measure (default: 3s)");
    add_number(app, "-j,--concurrency", arguments_.bench.concurrency, 1, 1024,
               "Threads for the rate (default: 16)");
    add_replicas_option(app);
    app.add_flag("--json", arguments_.json, "Print one JSON object");
  }

  void take_operands(const std::vector<std::string>& operands) {
    const Action action = arguments_.action;
    const std::size_t wanted = action == Action::bench || action == Action::doctor ? 0 : 1;
    if (operands.size() > wanted) {
      fail_usage("unexpected argument " + quote_argument(operands[wanted]) + "; see --help");
    }
    if (operands.size() < wanted) {
      fail_usage(action == Action::run
                     ? "the lock's NAME is missing: latchkey run NAME -- COMMAND..."
                     : "the lock's NAME is missing; see --help");
    }
    if (wanted == 1) arguments_.name = operands.front();
  }

  void finish_run(std::vector<std::string> command) {
    if (shell_line_) {
      if (!command.empty()) fail_usage("give -c STRING or a command, not both");
      command = {variable_or("SHELL", "/bin/sh"), "-c", *shell_line_};
    }
    if (command.empty()) {
      fail_usage(
          "the command is missing: latchkey run NAME -- COMMAND...; to lock a part of a script, as "
          "flock does with a file descriptor, use latchkey acquire and latchkey release");
    }
    arguments_.run.command = std::move(command);
  }

  CLI::App app_{"Locks across machines, on Redis or etcd.", "latchkey"};
  Arguments arguments_;
  std::optional<std::string> shell_line_;
  bool nonblock_ = false;
};

}  // namespace

std::optional<Arguments> parse_arguments(std::vector<std::string> words) {
  return Parser{}.parse(std::move(words));
}

}  // namespace latchkey::cli

#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <limits>

#include "admin/admin.hpp"
#include "cli/base.hpp"
#include "cli/command_line.hpp"
#include "cli/duration.hpp"
#include "cli/option_kinds.hpp"
#include "cli/secrets.hpp"
#include "cli/typed.hpp"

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

bool is_handoff(const std::string& word) {
  try {
    return !admin::Handoff::parse(clean(word)).token.empty();
  } catch (const Error&) {
    return false;
  }
}

class Parser {
 public:
  Parser() {
    app_.formatter(std::make_shared<HelpFormatter>("[OPTIONS] SUBCOMMAND ..."));
    app_.require_subcommand(0, 1)->footer("latchkey help SUBCOMMAND says more.");
    add_common_options(app_);

    add_run_options(add("run", Action::run, "Run a command while holding a lock",
                        " NAME [--] COMMAND...\n       latchkey run [OPTIONS] NAME -c STRING"));
    add_acquire_options(
        add("acquire", Action::acquire, "Take a lock, print its handoff and exit", " NAME"));
    add("release", Action::release, "End a hold that acquire began", " HANDOFF");
    add_list_options(
        add("list", Action::list, "Show the held locks, most contended first", " [PATTERN]"));
    add("status", Action::status, "Show who holds a lock", " NAME")
        .add_flag("--json", arguments_.json, "Print one JSON object");
    add_break_options(
        add("break", Action::break_lock, "Take a lock away from its holder", " NAME"));
    add_bench_options(add("bench", Action::bench, "Measure a lock's round trip and rate", ""));
    CLI::App& doctor = add("doctor", Action::doctor, "Check how well the server suits locks", "");
    doctor.add_flag("--json", arguments_.json, "Print the findings as JSON");
    add_duration(doctor, "--ttl", arguments_.lock.options.ttl,
                 "Your locks' TTL, to compare with the failover time");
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
      fail_usage(printable(error.what()) + "; see --help");
    }
    if (line.subcommand.empty()) fail_usage("say run, status or another subcommand; see --help");

    take_operands(line.operands);
    take_prefix();
    refuse_misplaced_name();
    refuse_flawed_name();
    if (arguments_.handoff) read_handoff();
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
                       "Redis, etcd or ZooKeeper (default: $LATCHKEY_URL, then $REDIS_URL)",
                       [&store](const std::string& url) { store.urls.push_back(clean(url)); }),
             app.add_flag("--redlock", store.redlock, "Lock a majority of several --url"),
             add_text(app, "--password-file", "FILE", store.password_file,
                      "Holds the password (default: $LATCHKEY_PASSWORD_FILE)"),
             add_exact_text(app, "--prefix", "TEXT", prefix_,
                            "Put before each name (default: $LATCHKEY_PREFIX)"),
             add_duration(app, "--timeout", store.client.timeout,
                          "Limit on one request (default: 2s)"),
             add_duration(app, "--restart-grace", store.client.restart_grace,
                          "Time for holders after a restart (default: 1s); 0: none"),
             app.add_flag("--allow-eviction", store.client.allow_eviction,
                          "Lock on a server that is evicting keys"),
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
    add_text(app, "--adopt", "HANDOFF", arguments_.handoff,
             "In place of NAME: take over from acquire");
    add_replicas_option(app);
    app.add_flag("--no-fence", lock.no_fence, "Take the lock without a fence");
    app.add_flag("--verbose", lock.verbose, "Say how long it took to get the lock, or why not");
  }

  void add_replicas_option(CLI::App& app) {
    add_number(app, "--replicas", arguments_.lock.options.replicas, 0, most,
               "Replicas that must confirm the lock (default: all)");
  }

  void add_run_options(CLI::App& app) {
    LockArguments& lock = arguments_.lock;
    add_lock_options(app, "Length of the renewed lease (default: 30s, or 1m with replicas)");
    app.add_flag_callback(
        "--no-watchdog", [&lock] { lock.options.watchdog = false; },
        "Don't renew the lease: stop the command within --ttl");
    add_exact_text(app, "-c,--command", "STRING", shell_line_, "Run this with $SHELL -c");
    auto* exclusive =
        app.add_flag("-x,-e,--exclusive")->description("Be the only holder (the default)");
    auto* shared = app.add_flag("-s,--shared", lock.shared, "Take a read lock");
    auto* permits =
        add_number(app, "--permits", lock.permits, 1, most, "Be one of at most N holders")
            ->excludes(exclusive, shared);
    add_duration(app, "--max-hold", lock.options.max_hold, "Stop the command to be done by then");
    auto* once = add_duration(app, "--once-per", arguments_.run.once_per,
                              "Run once per period across all hosts", parse_period)
                     ->excludes(app.get_option("--wait"), shared, permits);
    app.add_flag("--retry-on-failure", arguments_.run.retry_on_failure,
                 "Give that period back if the command fails")
        ->needs(once);
    app.get_option("--adopt")->excludes(shared, permits, once);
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

  void add_acquire_options(CLI::App& app) {
    add_lock_options(app, "How long the lock lasts (default: 10m)");
    app.add_flag("--json", arguments_.json, "Print the handoff, fence and time left as JSON");
    app.callback([this, &app] {
      // Nothing renews this lease, so it has to cover a whole step of a script.
      if (app.count("--ttl") == 0) arguments_.lock.options.ttl = 10min;
    });
    app.footer(
        "Example: handoff=$(latchkey acquire deploy) || exit\n\n"
        "Nothing renews the lock, or stops your script when it expires. End it with\n"
        "latchkey release \"$handoff\", which exits with 75 if it had been lost.");
  }

  void add_list_options(CLI::App& app) {
    add_number(app, "--limit", arguments_.list.limit, 0, most,
               "Show at most N (default: 1000); 0: all, unsorted");
    app.add_flag("--watch", arguments_.list.watch, "Refresh every two seconds");
    app.add_flag("--json", arguments_.json, "Print one JSON object a line");
    app.footer("Example: latchkey list 'order:*'");
  }

  void add_break_options(CLI::App& app) {
    BreakArguments& breaking = arguments_.breaking;
    auto* token =
        add_text(app, "--token", "TOKEN", breaking.token, "The holder's token, as status shows it");
    auto* keep_out = app.add_flag("--keep-out")
                         ->description("Let nobody in until the holder has stopped (the default)")
                         ->needs(token);
    app.add_flag_callback(
           "--no-keep-out", [&breaking] { breaking.keep_out = false; },
           "Free the lock at once, for a holder that is dead")
        ->needs(token)
        ->excludes(keep_out);
    app.add_flag("--force", breaking.force, "Also if the key doesn't look like a lock")
        ->needs(token);
    app.add_flag("--period", breaking.period, "Reset the period of run --once-per");
    app.callback([&breaking] {
      if (!breaking.token && !breaking.period) {
        fail_usage("--token is required, or --period; latchkey status NAME shows both");
      }
    });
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
    if (arguments_.handoff && !operands.empty()) fail_usage("give NAME or --adopt, not both");
    const bool none = action == Action::bench || action == Action::doctor || arguments_.handoff;
    if (const std::size_t wanted = none ? 0 : 1; operands.size() > wanted) {
      fail_usage("unexpected argument " + quote_argument(operands[wanted]) +
                 (action == Action::list ? "; put quotes around a PATTERN" : "; see --help"));
    }
    if (!operands.empty() && action == Action::release) {
      arguments_.handoff = clean(operands.front());
    } else if (!operands.empty()) {
      arguments_.name = operands.front();
    } else if (action == Action::release) {
      fail_usage("the HANDOFF that latchkey acquire printed is missing");
    } else if (!none && action != Action::list) {
      fail_usage(action == Action::run
                     ? "the lock's NAME is missing: latchkey run NAME -- COMMAND..."
                     : "the lock's NAME is missing; see --help");
    }
  }

  void take_prefix() {
    std::string& prefix = arguments_.store.client.prefix;
    prefix = prefix_ ? *prefix_ : variable("LATCHKEY_PREFIX");
    refuse_flawed(prefix_ ? "--prefix" : "LATCHKEY_PREFIX", prefix);
  }

  void refuse_flawed_name() const {
    if (arguments_.action == Action::run || arguments_.action == Action::acquire) {
      return refuse_flawed("NAME", arguments_.name);
    }
    // An operator has to reach whatever key a program has locked.
    if (const std::string_view flaw = flaw_in(arguments_.name); !flaw.empty()) {
      say("the name " + std::string{flaw} + "; it is looked up as it is");
    }
  }

  void refuse_misplaced_name() const {
    // As a name it would be free, and the command would run without the lock that was meant.
    if (is_handoff(arguments_.name)) {
      fail_usage("NAME is a handoff; only --adopt and latchkey release take one");
    }
    // The handoff would hold the password, and end up in a log.
    if (arguments_.action == Action::acquire && is_server_url(arguments_.name)) {
      fail_usage("NAME is a server's URL; a URL goes after --url");
    }
  }

  /// A handoff names its lock and prefix.
  void read_handoff() {
    admin::Handoff handoff;
    try {
      handoff = admin::Handoff::parse(*arguments_.handoff);
    } catch (const Error& error) {
      if (arguments_.action != Action::release) throw;
      fail_usage(message_of(error) + "; to free a lock by its name, use latchkey break");
    }
    arguments_.name = std::move(handoff.name);
    std::string& prefix = arguments_.store.client.prefix;
    if (!prefix.empty() && prefix != handoff.prefix) {
      fail_usage("the handoff is for the prefix " + quote(handoff.prefix) + ", not " +
                 quote(prefix) + "; to use the handoff's, write --prefix=");
    }
    prefix = std::move(handoff.prefix);
  }

  void finish_run(std::vector<std::string> command) {
    if (shell_line_) {
      if (!command.empty()) fail_usage("give -c STRING or a command, not both");
      const std::string shell = clean(variable("SHELL"));
      command = {shell.empty() ? "/bin/sh" : shell, "-c", *shell_line_};
    }
    if (command.empty()) {
      fail_usage(
          "the command is missing: latchkey run NAME -- COMMAND...; to lock a part of a script, as "
          "flock does with a file descriptor, use latchkey acquire and latchkey release");
    }
    arguments_.run.command = std::move(command);
  }

  CLI::App app_{"Locks across machines, on Redis, etcd or ZooKeeper.", "latchkey"};
  Arguments arguments_;
  std::optional<std::string> prefix_;
  std::optional<std::string> shell_line_;
  bool nonblock_ = false;
};

}  // namespace

std::optional<Arguments> parse_arguments(std::vector<std::string> words) {
  return Parser{}.parse(std::move(words));
}

}  // namespace latchkey::cli

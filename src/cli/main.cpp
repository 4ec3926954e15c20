#include <fcntl.h>
#include <unistd.h>

#include <exception>

#include "cli/actions.hpp"
#include "cli/base.hpp"
#include "cli/secrets.hpp"
#include "cli/signals.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {
namespace {

/// Otherwise a socket could take the number of a closed stream, and get our messages. The command
/// still finds the stream closed.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

/// A URL is a valid name, but more likely a slip.
void warn_of_url_as_name(const Arguments& arguments) {
  if (is_server_url(arguments.name)) {
    say("NAME looks like a server's URL; if it is one, it goes after --url");
  }
}

/// Whoever copies a key from redis-cli would be told that the lock is free. Taking a lock says
/// nothing, because cron mails any output.
void warn_of_repeated_prefix(const Arguments& arguments) {
  using Action = Arguments::Action;
  const std::string& prefix = arguments.store.client.prefix;
  const bool looks_up = arguments.action == Action::list || arguments.action == Action::status ||
                        arguments.action == Action::break_lock;
  if (looks_up && !prefix.empty() && arguments.name.starts_with(prefix)) {
    say("the name begins with the prefix " + quote(prefix) +
        ", which is put before it again; if it is a whole key, leave that part out");
  }
}

int dispatch(std::vector<std::string> words) {
  std::optional<Arguments> arguments = parse_arguments(std::move(words));
  if (!arguments) return 0;
  arguments->store.client.on_event = say_warning;
  warn_of_url_as_name(*arguments);
  warn_of_repeated_prefix(*arguments);
  switch (arguments->action) {
    case Arguments::Action::run:
      return run(*arguments);
    case Arguments::Action::acquire:
      return acquire(*arguments);
    case Arguments::Action::release:
      return release(*arguments);
    case Arguments::Action::list:
      return list(*arguments);
    case Arguments::Action::status:
      return status(*arguments);
    case Arguments::Action::break_lock:
      return break_lock(*arguments);
    case Arguments::Action::bench:
      return bench(*arguments);
    case Arguments::Action::doctor:
      return doctor(*arguments);
  }
  return exit_code::usage;
}

}  // namespace
}  // namespace latchkey::cli

int main(int argc, char** argv) {
  using namespace latchkey::cli;
  occupy_closed_streams();
  try {
    return dispatch({argv + (argc > 0 ? 1 : 0), argv + argc});
  } catch (const Interrupted& interrupted) {
    return interrupted.pass_on();
  } catch (const Failure& failure) {
    say(failure.what());
    return failure.code();
  } catch (const latchkey::Error& error) {
    say(message_of(error));
    return exit_code::of(error);
  } catch (const std::exception& error) {
    say(printable(error.what()));
    return exit_code::system;
  }
}

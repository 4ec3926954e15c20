#include "cli/command_line.hpp"

#include <algorithm>
#include <cctype>
#include <deque>
#include <set>
#include <string_view>

#include "cli/base.hpp"
#include "cli/report.hpp"
#include "cli/secrets.hpp"
#include "cli/typed.hpp"

namespace latchkey::cli {
namespace {

/// False for "-", "-5" and "---", which are names.
bool is_option(std::string_view word) {
  const std::size_t dashes = word.find_first_not_of('-');
  if (dashes != 1 && dashes != 2) return false;
  if (dashes == 1 && std::isdigit(static_cast<unsigned char>(word[1])) != 0) return false;
  return std::string_view{"! \n"}.find(word[dashes]) == std::string_view::npos;
}

/// What to write in place of an option of flock(1) or redis-cli. Empty for any other.
std::string_view replacement_for(std::string_view option) {
  if (option == "-F" || option == "--no-fork") {
    return "latchkey has to stay to renew the lock, and passes signals on, so leave it out";
  }
  if (option == "-u" || option == "--unlock") {
    return "run releases its lock by itself; for flock's two steps, write "
           "handoff=$(latchkey acquire NAME) and latchkey release \"$handoff\"; a URL goes after "
           "--url";
  }
  if (option == "--fd") {
    return "a lock is a name and not a file descriptor; write latchkey run NAME -- COMMAND..., or "
           "handoff=$(latchkey acquire NAME) and latchkey release \"$handoff\"";
  }
  if (option == "--fcntl" || option == "--start" || option == "--length") {
    return "a lock is a name and not a file, so leave it out; for ranges, give each its own NAME";
  }
  if (option == "-a" || option == "-p" || option == "--pass" || option == "--password" ||
      option == "--auth" || option == "--user" || option == "--host" || option == "--port") {
    return "a URL, with its port, user and password, goes after --url; or use --password-file";
  }
  return {};
}

class Splitter {
 public:
  Splitter(const Syntax& syntax, std::vector<std::string> words)
      : syntax_{syntax},
        words_{std::make_move_iterator(words.begin()), std::make_move_iterator(words.end())} {}

  CommandLine split() {
    while (!words_.empty()) {
      std::string word = next();
      if (word == "--") {
        separated_ = true;
        take_rest();
      } else if (is_option(word)) {
        word.starts_with("--") ? take_long_option(word) : take_short_options(word);
      } else if (line_.subcommand.empty()) {
        take_subcommand(word);
      } else if (runs() && has_lock()) {
        take_bare_command(std::move(word));
      } else {
        line_.operands.push_back(std::move(word));
      }
    }
    if (runs() || line_.subcommand == "acquire") refuse_flocks_timeout();
    return std::move(line_);
  }

 private:
  std::string next() {
    std::string word = std::move(words_.front());
    words_.pop_front();
    return word;
  }

  [[nodiscard]] bool runs() const { return line_.subcommand == "run"; }
  [[nodiscard]] bool has_lock() const { return !line_.operands.empty() || given("--adopt"); }
  [[nodiscard]] bool given(const char* option) const { return given_.contains(option); }

  void take_subcommand(const std::string& word) {
    if (word == "help") {
      line_.options.emplace_back("--help");
      return;
    }
    if (word.empty() || !syntax_.contains(word)) {
      refuse_flawed_word(word);
      std::string known;
      for (const auto& [name, options] : syntax_) known += (known.empty() ? "" : ", ") + name;
      fail_usage("unknown subcommand " + quote_argument(word) + "; use one of " + known +
                 ". To run a command as flock does, write latchkey run NAME COMMAND...");
    }
    line_.subcommand = word;
    line_.options.push_back(word);
    given_.clear();
  }

  void take_long_option(const std::string& word) {
    const std::size_t equals = word.find('=');
    const std::string option = word.substr(0, equals);
    const bool has_value = equals != std::string::npos;
    if (takes_value(option))
      return add(option, has_value ? word.substr(equals + 1) : value(option));
    if (has_value) refuse_if_secret(word.substr(equals + 1));  // As in --redlock=false.
    line_.options.push_back(word);
  }

  void take_short_options(const std::string& word) {
    for (std::size_t at = 1; at < word.size(); ++at) {
      const std::string option{'-', word[at]};
      // In `run du -sh dir`, which lacks a NAME, help and status 0 would pass for a job well done.
      if (option == "-h" && word != "-h" && runs() && has_lock()) fail_option_after_name(option);
      if (takes_value(option)) {
        return add(option, at + 1 < word.size() ? word.substr(at + 1) : value(option));
      }
      line_.options.push_back(option);
    }
  }

  /// Also records that the option was given, or throws if it is unknown.
  bool takes_value(const std::string& option) {
    const OptionSyntax& options = syntax_.at(line_.subcommand);
    const auto found = options.find(option);
    if (found == options.end()) fail_unknown(option);
    given_.insert(option);
    if (after_name_.empty() && !line_.operands.empty()) after_name_ = option;
    return found->second;
  }

  std::string value(const std::string& option) {
    if (words_.empty() || words_.front() == "--") fail_usage(option + " needs a value; see --help");
    return next();
  }

  void add(const std::string& option, std::string value) {
    if (option == "--timeout") timeout_ = clean(value);
    line_.options.push_back(option);
    line_.options.push_back(std::move(value));
  }

  /// The words after "--".
  void take_rest() {
    if (!runs()) {
      while (!words_.empty()) line_.operands.push_back(next());
      return;
    }
    // A name that looks like an option stands after a "--" of its own. Any other first word is not
    // taken for a name, or `run $UNSET -- sudo job` would run the job under the lock "sudo".
    const bool separated = words_.size() > 1 && words_[1] == "--";
    if (!has_lock() && !words_.empty() && (separated || words_.front().starts_with('-'))) {
      line_.operands.push_back(next());
      if (separated) next();
    }
    while (!words_.empty()) line_.command.push_back(next());
  }

  /// flock's form, with no "--".
  void take_bare_command(std::string program) {
    if (given("-c") || given("--command")) {
      fail_usage("-c takes the whole command as one argument; put quotes around it");
    }
    if (!after_name_.empty()) fail_option_after_name(after_name_);
    if (!line_.operands.empty() && is_server_url(line_.operands.front())) {
      fail_usage("NAME is a server's URL; a URL goes after --url");
    }
    line_.command.push_back(std::move(program));
    while (!words_.empty()) line_.command.push_back(next());
  }

  /// Whoever means flock's --timeout would wait for ever. flock's has no unit, and no "--" follows
  /// its file.
  void refuse_flocks_timeout() const {
    const bool has_unit = timeout_.find_first_not_of("0123456789.") != std::string::npos;
    if (!given("--timeout") || (has_unit && (separated_ || !runs()))) return;
    for (const char* option : {"-w", "--wait", "-n", "--nb", "--nonblock", "--nonblocking",
                               "--once-per", "--adopt", "-h", "--help"}) {
      if (given(option)) return;
    }
    fail_usage(
        "for flock's --timeout, write -w; latchkey's limits one request, and if you mean that, put "
        "it before the word " +
        line_.subcommand);
  }

  static void refuse_flawed_word(const std::string& word) {
    const std::string_view flaw = flaw_in(word);
    if (!flaw.empty()) fail_usage(quote_argument(word) + ' ' + std::string{flaw});
  }

  [[noreturn]] static void fail_option_after_name(const std::string& option) {
    fail_usage(printable(option) +
               " stands between NAME and the command; if NAME is not missing, put the option "
               "before it, or put -- before the command");
  }

  /// Never repeats the rest of the option's word, which may be a password.
  [[noreturn]] void fail_unknown(const std::string& option) const {
    refuse_flawed_word(option);
    std::string advice{replacement_for(option)};
    if (advice.empty()) advice = advice_on(option);
    fail_usage("unknown option " + quote_argument(option) + "; " + advice);
  }

  [[nodiscard]] std::string advice_on(const std::string& option) const {
    std::string longer;
    for (const auto& [spelling, has_value] : syntax_.at(line_.subcommand)) {
      if (option.size() > 2 && spelling.starts_with(option)) {
        longer += (longer.empty() ? "" : " or ") + spelling;
      }
    }
    if (!longer.empty()) return "write it in full: " + longer;
    if (line_.subcommand.empty() && syntax_.at("run").contains(option)) {
      return "it goes after the subcommand, as in latchkey run [OPTIONS] NAME COMMAND...";
    }
    if (line_.subcommand == "acquire" && syntax_.at("run").contains(option)) {
      return "only run has it; acquire takes an exclusive lock, and runs no command";
    }
    if (runs() && has_lock()) return "if it is the command's, NAME is missing; see --help";
    return "see --help";
  }

  const Syntax& syntax_;
  std::deque<std::string> words_;
  CommandLine line_;
  std::set<std::string> given_;  // The options since the subcommand.
  std::string after_name_;       // The first of them that followed an operand.
  std::string timeout_;          // The value of the last --timeout.
  bool separated_ = false;       // There was a "--".
};

}  // namespace

CommandLine split_command_line(const Syntax& syntax, std::vector<std::string> words) {
  return Splitter{syntax, std::move(words)}.split();
}

}  // namespace latchkey::cli

#pragma once

#include <map>
#include <string>
#include <vector>

namespace latchkey::cli {

/// Each spelling of each option, such as "-w" and "--wait", and whether it takes a value.
using OptionSyntax = std::map<std::string, bool>;
/// By subcommand. The options that may stand before a subcommand are under "".
using Syntax = std::map<std::string, OptionSyntax>;

/// The program's arguments, sorted by what they are. Where `run`'s command begins depends on which
/// options take a value, and no option parser may see that command's own options.
struct CommandLine {
  std::string subcommand;            ///< Empty if there is none.
  std::vector<std::string> options;  ///< One word for each option and value, with the subcommand.
  std::vector<std::string> operands;
  std::vector<std::string> command;  ///< For `run`.
};

/// Throws a usage Failure for an unknown subcommand or option, or one that is out of place.
CommandLine split_command_line(const Syntax& syntax, std::vector<std::string> words);

}  // namespace latchkey::cli

#pragma once

#include <string>

#include <latchkey/lock_info.hpp>

#include "cli/arguments.hpp"

// The subcommands. Each returns the exit status, or throws an Error or a Failure.
namespace latchkey::cli {

int run(const Arguments& arguments);
int status(const Arguments& arguments);
int break_lock(const Arguments& arguments);
int bench(const Arguments& arguments);
int doctor(const Arguments& arguments);

/// One printable line, such as `"backup" is held by web1:4711`.
std::string summary(const std::string& name, const LockInfo& info);

}  // namespace latchkey::cli

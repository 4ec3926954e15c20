#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "cli/base.hpp"
#include "cli/report.hpp"

namespace latchkey::cli {

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

/// Both ends close on exec.
inline Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("create a pipe");
  return {Descriptor{ends[0]}, Descriptor{ends[1]}};
}

}  // namespace latchkey::cli

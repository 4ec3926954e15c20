#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "cli/report.hpp"
#include "platform/os.hpp"

namespace latchkey::cli {

struct Pipe {
  detail::Descriptor reader;
  detail::Descriptor writer;
};

/// Both ends close on exec.
inline Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("create a pipe");
  return {detail::Descriptor{ends[0]}, detail::Descriptor{ends[1]}};
}

}  // namespace latchkey::cli

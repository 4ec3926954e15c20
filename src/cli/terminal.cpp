#include "cli/terminal.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace latchkey::cli {

Terminal::Terminal() : device_{::open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK)} {
  // Saved only in the foreground: otherwise they are another program's modes.
  termios modes{};
  if (::tcgetpgrp(device_.get()) == ::getpgrp() && ::tcgetattr(device_.get(), &modes) == 0) {
    modes_ = modes;
  }
}

bool Terminal::interactive() {
  const auto piped = [](int stream) {
    struct stat file {};
    return ::fstat(stream, &file) == 0 && (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode));
  };
  return ::isatty(STDIN_FILENO) == 1 && !piped(STDOUT_FILENO) && !piped(STDERR_FILENO);
}

bool Terminal::pass(pid_t from, pid_t to) const noexcept {
  return device_ && ::tcgetpgrp(device_.get()) == from && ::tcsetpgrp(device_.get(), to) == 0;
}

void Terminal::restore_modes() const {
  if (modes_) ::tcsetattr(device_.get(), TCSANOW, &*modes_);
}

}  // namespace latchkey::cli

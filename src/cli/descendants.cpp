#include "cli/descendants.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <limits>
#include <optional>
#include <string_view>

#include "cli/base.hpp"

namespace latchkey::cli {
namespace {

struct Process {
  pid_t id = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
};

std::size_t bit(pid_t id) {
  return static_cast<std::size_t>(id);
}

/// Removes a number and the space after it. 0 if there is none.
pid_t take_number(std::string_view& text) {
  pid_t number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(std::min(text.size(), static_cast<std::size_t>(end - text.data()) + 1));
  return std::max(number, 0);
}

/// `name` is an entry of /proc. Empty if the process has gone.
std::optional<Process> read_process(int proc, std::string_view name) {
  std::array<char, 32> path{};
  std::string_view{"/stat"}.copy(&path[name.copy(path.data(), 16)], 5);
  const Descriptor file{::openat(proc, path.data(), O_RDONLY | O_CLOEXEC)};
  std::array<char, 256> buffer{};
  const ssize_t size = ::read(file.get(), buffer.data(), buffer.size());

  // "id (name) S parent group session ...", where the name may hold anything.
  std::string_view text{buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
  const pid_t id = take_number(text);
  const std::size_t name_end = text.rfind(')');
  if (name_end == std::string_view::npos || name_end + 4 > text.size()) return std::nullopt;
  text.remove_prefix(name_end + 4);
  return Process{id, take_number(text), take_number(text), take_number(text)};
}

/// readdir would allocate.
template <class Visit>
void for_each_id(int proc, const Visit& visit) {
  ::lseek(proc, 0, SEEK_SET);
  alignas(dirent64) std::array<char, 4096> buffer{};
  for (long size = 0; (size = ::syscall(SYS_getdents64, proc, buffer.data(), buffer.size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + at);
      at += entry->d_reclen;
      std::string_view digits = entry->d_name;
      if (const pid_t id = take_number(digits); id > 0) visit(id, entry->d_name);
    }
  }
}

}  // namespace

void send_term(pid_t target) {
  ::kill(target, SIGTERM);
  ::kill(target, SIGCONT);
}

template <class Visit>
void Descendants::for_each(const Visit& visit) {
  Set& found = found_->reset();
  const Descriptor proc{::open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  const std::optional<Process> self = read_process(proc.get(), "self");
  if (!self || self->id != ::getpid()) return;

  // Once IDs have wrapped around, a child is listed before its parent and takes another pass. The
  // passes are bounded because a job may fork without end.
  bool grew = true;
  for (int pass = 0; grew && pass < 4; ++pass) {
    grew = false;
    for_each_id(proc.get(), [&](pid_t id, std::string_view name) {
      if (found[bit(id)] || (*spared_)[bit(id)]) return;
      const std::optional<Process> process = read_process(proc.get(), name);
      if (!process || (process->parent != self->id && !found[bit(process->parent)])) return;
      found[bit(id)] = grew = true;
      visit(*process);
    });
  }
}

void Descendants::spare_current() {
  for_each([this](const Process& process) { (*spared_)[bit(process.id)] = true; });
}

void Descendants::terminate_with(pid_t group) {
  // All are found first, so that what a handler of TERM starts is left to do its work.
  pid_t lowest = std::numeric_limits<pid_t>::max();
  pid_t highest = 0;
  for_each([&](const Process& process) {
    lowest = std::min(lowest, process.id);
    highest = std::max(highest, process.id);
  });
  send_term(-group);
  for (pid_t id = lowest; id <= highest; ++id) {
    if ((*found_)[bit(id)] && ::getpgid(id) != group) send_term(id);
  }
}

bool Descendants::kill() {
  const pid_t our_session = ::getsid(0);
  bool any = false;
  for_each([&](const Process& process) {
    any = true;
    ::kill(process.id, SIGKILL);
    // No fork outruns a signal to its group. But only a group that a descendant made is ours.
    const bool ours = process.session != our_session || (*found_)[bit(process.group)];
    if (ours && process.group > 1) ::kill(-process.group, SIGKILL);
  });
  return any;
}

}  // namespace latchkey::cli

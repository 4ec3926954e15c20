#include "torture/history.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <map>
#include <tuple>

namespace torture {

// A signal can cut a write short only between pages.
static_assert(4096 % sizeof(Hold) == 0);

Time now() {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::seconds{time.tv_sec} + Time{time.tv_nsec};
}

const char* to_string(Kind kind) {
  constexpr std::array<const char*, kKinds> names{"exclusive", "all", "reader", "permit"};
  return names.at(static_cast<std::size_t>(kind));
}

Journal::Journal(const std::string& dir)
    : file_{::open((dir + "/journal").c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600)} {
  if (!file_) support::throw_errno("open the journal");
}

void Journal::append(const Hold& hold) const {
  if (::write(file_.get(), &hold, sizeof hold) != sizeof hold) {
    support::throw_errno("append to the journal");
  }
}

std::vector<Hold> Journal::read() const {
  std::vector<Hold> holds;
  // A thread has one acquisition at a time, so only its latest hold of a name can be replaced.
  std::map<std::tuple<std::size_t, std::uint32_t, std::size_t>, std::size_t> latest;
  Hold hold;
  for (off_t at = 0; ::pread(file_.get(), &hold, sizeof hold, at) == sizeof hold;
       at += off_t{sizeof hold}) {
    const auto [entry, fresh] = latest.try_emplace({hold.worker, hold.thread, hold.name});
    if (!fresh && holds[entry->second].asked == hold.asked) {
      holds[entry->second] = hold;
    } else {
      entry->second = holds.size();
      holds.push_back(hold);
    }
  }
  return holds;
}

}  // namespace torture

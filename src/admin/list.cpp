#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <span>

#include <latchkey/detail/admin/keys.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/list.hpp>
#include "store/admin.hpp"

#include <latchkey/detail/base/gather.hpp>
#include <latchkey/detail/base/limits.hpp>

namespace latchkey {
namespace detail {
namespace {

/// Redis runs a client's pipelined requests without a break, so few are sent together.
constexpr std::size_t inspections_at_once = 32;

/// For fnmatch, whose strings end at a NUL. Names that differ only in NUL and \x01 match alike.
std::string without_nul(std::string_view bytes) {
  std::string text{bytes};
  std::replace(text.begin(), text.end(), '\0', '\x01');
  return text;
}

/// A pattern over the names under a prefix. Matching may take the product of the two lengths.
class Glob {
 public:
  Glob(const std::string& prefix, std::string_view pattern)
      : prefix_size_{prefix.size()},
        start_{prefix + std::string{pattern.substr(0, pattern.find_first_of("*?[\\"))}},
        glob_{pattern.empty() ? "*" : without_nul(pattern)} {}

  [[nodiscard]] bool matches(std::string_view key) const {
    return fnmatch(glob_.c_str(), without_nul(key.substr(prefix_size_)).c_str(), 0) == 0;
  }

  // The store gets only the pattern's literal start. Older Redis servers take exponential time over
  // some patterns, and etcd has none. A match that could be slow is left to the caller's thread.
  [[nodiscard]] KeyFilter filter() const {
    return {start_, [glob = *this](std::string_view key) {
              constexpr std::size_t quick = 4096;
              if (!key.starts_with(glob.start_) || key.size() == glob.prefix_size_ ||
                  key.find(side_key_mark) != std::string_view::npos) {
                return false;
              }
              return key.size() - glob.prefix_size_ > quick / glob.glob_.size() ||
                     glob.matches(key);
            }};
  }

 private:
  std::size_t prefix_size_;
  std::string start_;
  std::string glob_;
};

/// As many of the first keys as are inspected together.
std::span<const std::string> first_batch(std::span<const std::string> keys) {
  std::size_t count = 0;
  for (std::size_t bytes = 0;
       count < std::min(keys.size(), inspections_at_once) && bytes < max_name_size; ++count) {
    bytes += keys[count].size();
  }
  return keys.first(count);
}

/// Those of `keys` that are still held.
std::vector<ListedLock> held_among(ClientState& client, std::string_view subject,
                                   std::span<const std::string> keys) {
  auto result = all_values(try_inspect_keys(client, {keys.begin(), keys.end()}));
  if (const Fault* fault = std::get_if<Fault>(&result))
    throw client.error("cannot list", subject, *fault);
  auto& infos = std::get<std::vector<LockInfo>>(result);
  std::vector<ListedLock> locks;
  for (std::size_t index = 0; index < keys.size(); ++index) {
    if (infos[index].kind == LockInfo::Kind::free || !infos[index].looks_like_lock) continue;
    locks.push_back({std::string{name_of(client.options(), keys[index])}, std::move(infos[index])});
  }
  return locks;
}

}  // namespace
}  // namespace detail

void list(const Client& client, StringView pattern, const std::function<bool(ListPage)>& on_page) {
  using detail::Scan;
  detail::ClientState& state = *detail::Access::state(client);
  const std::string& prefix = state.options().prefix;
  if (std::string_view{pattern}.size() > detail::max_name_size)
    detail::reject("the pattern is longer than 64 KiB");
  const detail::Glob glob{prefix, pattern};
  const auto scan = state.store().admin->scan(glob.filter());
  const std::string subject = prefix + std::string{pattern};

  std::uint64_t examined = 0;
  for (bool last = false; !last;) {
    auto step = state.ask<Scan::Step>("cannot list", subject,
                                      [&](auto done) { scan->next(std::move(done)); });
    std::erase_if(step.keys, [&glob](const std::string& key) { return !glob.matches(key); });
    last = step.last;
    examined += step.examined;
    if (step.keys.empty() && !on_page({{}, examined})) return;
    for (std::span<const std::string> rest{step.keys}; !rest.empty();) {
      const auto batch = detail::first_batch(rest);
      rest = rest.subspan(batch.size());
      if (!on_page({detail::held_among(state, subject, batch), examined})) return;
    }
  }
}

std::vector<ListedLock> list(const Client& client, StringView pattern) {
  std::map<std::string, LockInfo> by_name;
  list(client, pattern, [&by_name](ListPage page) {
    for (ListedLock& lock : page.locks) by_name[std::move(lock.name)] = std::move(lock.info);
    return true;
  });
  std::vector<ListedLock> locks;
  locks.reserve(by_name.size());
  for (auto& [name, info] : by_name) locks.push_back({name, std::move(info)});
  return locks;
}

}  // namespace latchkey

#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <latchkey/client.hpp>
#include <latchkey/detail/base/per_process.hpp>
#include <latchkey/detail/base/text.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/lock/activity.hpp>
#include <latchkey/event.hpp>

namespace latchkey {

/// Options for Metrics.
struct MetricsOptions {
  /// Gives the `group` label for a lock's name, such as "order" for "order:1001". It may run on
  /// several threads at once. Unset: every lock is in the group "all".
  std::function<std::string(std::string_view name)> group = {};
  /// Groups beyond this many are counted together, as "_overflow".
  std::size_t max_groups = 100;
  /// Groups whose series are there from the start, at 0, so that Prometheus sees their first
  /// increase. Any other group appears with its first event.
  std::vector<std::string> known_groups = {};
};

/// Counts events, for Prometheus: pass it as `ClientOptions::on_event`, and serve `text()`.
///
/// It is a thread-safe handle, whose copies share one set of counts, and several clients may feed
/// it. It does no I/O, and calls `group` outside its mutex. A forked child counts from zero.
class Metrics {
 public:
  /// Every count starts at 0.
  explicit Metrics(MetricsOptions options = {})
      : state_{std::make_shared<State>(std::move(options))} {}

  /// Shares the counts. Moving copies, so that no Metrics is ever without its counts.
  Metrics(const Metrics&) = default;
  /// Shares the other's counts from now on.
  Metrics& operator=(const Metrics&) = default;
  /// The counts last as long as any copy, such as a client's `on_event`.
  ~Metrics() = default;

  /// Counts one event.
  void operator()(const Event& event) const {
    const std::string label = label_for(event.name);
    Counts& counts = state_->counts();
    const std::lock_guard guard{counts.mutex};
    Group& group = counts.group_for(label);
    ++group.events[event.kind];
    if (ends_wait(event.kind)) group.waits[event.kind].add(event.waited);
    if (ends_hold(event.kind)) group.holds[event.kind].add(event.held);
  }

  /// Adds the client's current holds and waiters to `text()`, as gauges, for as long as it lives.
  /// They are counted when `text()` is called, a few at a time, so they cost a lock nothing.
  void track(const Client& client) const {
    const std::shared_ptr<detail::ClientState>& added = detail::Access::state(client);
    const std::lock_guard guard{state_->counts().mutex};
    state_->clients.remove_if([&added](const std::weak_ptr<detail::ClientState>& each) {
      return each.expired() || (!each.owner_before(added) && !added.owner_before(each));
    });
    state_->clients.push_front(added);
  }

  /// The counts in Prometheus' text format, version 0.0.4.
  [[nodiscard]] std::string text() const {
    Counts& counts = state_->counts();
    std::unique_lock guard{counts.mutex};
    const auto clients = state_->clients;
    guard.unlock();
    std::map<const Group*, Gauges> by_group = gauges_of(clients, counts);

    guard.lock();
    Groups groups;
    for (const auto& [label, group] : counts.groups) {
      groups.emplace(label, group).first->second.gauges = by_group[&group];
    }
    guard.unlock();

    std::string out;
    write(out, groups, &Group::events, "latchkey_events_total", "counter", "Events, by kind.");
    write(out, groups, &Group::waits, "latchkey_wait_seconds", "histogram",
          "How long attempts took, by the kind of event that ended them.");
    write(out, groups, &Group::holds, "latchkey_hold_seconds", "histogram",
          "How long locks were held, by the kind of event that ended the hold.");
    if (clients.empty()) return out;
    write(out, groups, &Gauges::holds, "latchkey_holds", "Locks that are held now.");
    write(out, groups, &Gauges::waiters, "latchkey_waiters", "Calls that wait for a lock now.");
    write(out, groups, &Gauges::oldest_hold, "latchkey_oldest_hold_seconds",
          "The age of the oldest lock that is held now.");
    return out;
  }

 private:
  static constexpr std::array bounds{0.0005, 0.001, 0.005, 0.01, 0.05, 0.1,
                                     0.5,    1.0,   5.0,   10.0, 60.0, 600.0};

  struct Histogram {
    std::array<std::uint64_t, bounds.size() + 1> buckets{};
    double sum = 0;

    void add(std::chrono::duration<double> length) {
      const auto* bound = std::lower_bound(bounds.begin(), bounds.end(), length.count());
      ++buckets[static_cast<std::size_t>(bound - bounds.begin())];
      sum += length.count();
    }
  };

  struct Gauges {
    double holds = 0;
    double waiters = 0;
    double oldest_hold = 0;

    void add(const Gauges& other) {
      holds += other.holds;
      waiters += other.waiters;
      oldest_hold = std::max(oldest_hold, other.oldest_hold);
    }
  };

  struct Group {
    std::map<Event::Kind, std::uint64_t> events;
    std::map<Event::Kind, Histogram> waits;
    std::map<Event::Kind, Histogram> holds;
    Gauges gauges;
  };
  using Groups = std::map<std::string, Group>;
  using Clients = std::forward_list<std::weak_ptr<detail::ClientState>>;

  struct Counts {
    explicit Counts(const MetricsOptions& options) : room{options.max_groups} {
      group_for("");
      if (!options.group) group_for("all");
      for (const std::string& name : options.known_groups) group_for(escaped(name));
    }

    /// A new group has all its series at 0: Prometheus sees no increase in one that starts at 1.
    Group& group_for(const std::string& label) {
      if (const auto found = groups.find(label); found != groups.end()) return found->second;
      const bool fits = label.empty() || room > 0;
      if (fits && !label.empty()) --room;
      const auto [entry, is_new] = groups.try_emplace(fits ? label : "_overflow");
      Group& group = entry->second;
      for (Event::Kind kind{}; is_new && to_string(kind) != "unknown";
           kind = static_cast<Event::Kind>(static_cast<int>(kind) + 1)) {
        group.events[kind] = 0;
        if (!label.empty() && ends_wait(kind)) group.waits[kind] = {};
        if (!label.empty() && ends_hold(kind)) group.holds[kind] = {};
      }
      return group;
    }

    std::mutex mutex;
    Groups groups;
    std::size_t room;  // For further groups.
  };

  struct State {
    explicit State(MetricsOptions given) : options{std::move(given)}, per_process{options} {}
    [[nodiscard]] Counts& counts() const { return per_process.get(options); }

    const MetricsOptions options;
    detail::PerProcess<Counts> per_process;
    Clients clients;  // Under the counts' mutex. A forked child keeps them.
  };

  static bool ends_wait(Event::Kind kind) {
    using Kind = Event::Kind;
    return kind == Kind::acquired || kind == Kind::busy || kind == Kind::acquire_failed;
  }

  static bool ends_hold(Event::Kind kind) {
    using Kind = Event::Kind;
    return kind == Kind::released || kind == Kind::lost || kind == Kind::release_failed;
  }

  /// Valid UTF-8 of bounded length, ready to stand between quotes.
  static std::string escaped(std::string_view group) {
    std::string label;
    for (const char byte : detail::printable(group)) {
      if (byte == '\\' || byte == '"') label += '\\';
      label += byte;
    }
    return label;
  }

  /// Empty for a client's own events.
  [[nodiscard]] std::string label_for(std::string_view name) const {
    if (name.empty()) return {};
    return state_->options.group ? escaped(state_->options.group(name)) : "all";
  }

  [[nodiscard]] std::map<const Group*, Gauges> gauges_of(const Clients& clients,
                                                         Counts& counts) const {
    std::map<const Group*, Gauges> by_group;
    const auto add = [&](const detail::Activity& some) {
      std::map<std::string, Gauges> by_label;
      for (const auto& [name, age] : some.holds) {
        by_label[label_for(name)].add(
            {.holds = 1, .oldest_hold = std::chrono::duration<double>{age}.count()});
      }
      for (const std::string& name : some.waits) by_label[label_for(name)].add({.waiters = 1});
      const std::lock_guard guard{counts.mutex};
      for (const auto& [label, gauges] : by_label) by_group[&counts.group_for(label)].add(gauges);
    };
    for (const auto& tracked : clients) {
      if (const auto client = tracked.lock()) client->activity(add);
    }
    return by_group;
  }

  static void write_header(std::string& out, const std::string& metric, const char* type,
                           const char* help) {
    out.append("# HELP ").append(metric).append(" ").append(help).append("\n");
    out.append("# TYPE ").append(metric).append(" ").append(type).append("\n");
  }

  static void write(std::string& out, const Groups& groups, double Gauges::*gauge,
                    const std::string& metric, const char* help) {
    write_header(out, metric, "gauge", help);
    for (const auto& [label, group] : groups) {
      if (label.empty() && group.gauges.*gauge == 0) continue;
      write(out, metric, std::string{"group=\""}.append(label).append("\""),
            decimal(group.gauges.*gauge));
    }
  }

  template <class Series>
  static void write(std::string& out, const Groups& groups, Series Group::*family,
                    const std::string& metric, const char* type, const char* help) {
    write_header(out, metric, type, help);
    for (const auto& [label, group] : groups) {
      for (const auto& [kind, value] : group.*family) {
        std::string labels = "group=\"" + label;
        write(out, metric, labels.append("\",kind=\"").append(to_string(kind)).append("\""), value);
      }
    }
  }

  static void write(std::string& out, const std::string& metric, const std::string& labels,
                    const Histogram& histogram) {
    std::uint64_t total = 0;
    for (std::size_t index = 0; index < histogram.buckets.size(); ++index) {
      total += histogram.buckets[index];
      std::string with_bound = labels + ",le=\"";
      with_bound.append(index < bounds.size() ? decimal(bounds[index]) : "+Inf").append("\"");
      write(out, metric + "_bucket", with_bound, total);
    }
    write(out, metric + "_sum", labels, decimal(histogram.sum));
    write(out, metric + "_count", labels, total);
  }

  static void write(std::string& out, const std::string& metric, const std::string& labels,
                    std::uint64_t count) {
    write(out, metric, labels, std::to_string(count));
  }

  static void write(std::string& out, const std::string& metric, const std::string& labels,
                    const std::string& value) {
    out.append(metric).append("{").append(labels).append("} ").append(value).append("\n");
  }

  /// Not `std::to_string`, which follows the locale.
  static std::string decimal(double number) {
    std::array<char, 32> digits{};
    char* const first = digits.data();
    return {first,
            std::to_chars(first, first + digits.size(), number, std::chars_format::general).ptr};
  }

  std::shared_ptr<State> state_;
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED

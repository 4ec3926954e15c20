#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/detail/per_process.hpp>
#include <latchkey/detail/text.hpp>
#include <latchkey/event.hpp>

namespace latchkey {

struct MetricsOptions {
  /// Gives the `group` label for a lock's name, such as "order" for "order:1001". It may run on
  /// several threads at once. Unset: every lock is in the group "all".
  std::function<std::string(std::string_view name)> group = {};
  /// Groups beyond this many are counted together, as "_overflow".
  std::size_t max_groups = 100;
};

/// Counts events, for Prometheus: pass it as `ClientOptions::on_event`, and serve `text()`.
///
/// It is a thread-safe handle, whose copies share one set of counts, and several clients may feed
/// it. It does no I/O, and calls `group` outside its mutex. A forked child counts from zero.
class Metrics {
 public:
  explicit Metrics(MetricsOptions options = {}) : state_{std::make_shared<State>()} {
    state_->options = std::move(options);
  }

  // Moving copies, so that no Metrics is ever without its counts.
  Metrics(const Metrics&) = default;
  Metrics& operator=(const Metrics&) = default;
  ~Metrics() = default;

  void operator()(const Event& event) const {
    const std::string label = label_for(event.name);
    Counts& counts = state_->counts.get();
    const std::lock_guard guard{counts.mutex};
    Group& group = counts.group_for(label, state_->options.max_groups);
    ++group.events[event.kind];

    using Kind = Event::Kind;
    const Kind kind = event.kind;
    if (kind == Kind::acquired || kind == Kind::busy || kind == Kind::acquire_failed) {
      group.waits[kind].add(event.waited);
    } else if (kind == Kind::released || kind == Kind::lost || kind == Kind::release_failed) {
      group.holds[kind].add(event.held);
    }
  }

  /// The counts in Prometheus' text format, version 0.0.4.
  [[nodiscard]] std::string text() const {
    const Groups groups = [&counts = state_->counts.get()] {
      const std::lock_guard guard{counts.mutex};
      return counts.groups;
    }();
    std::string out;
    write(out, groups, &Group::events, "latchkey_events_total", "counter", "Events, by kind.");
    write(out, groups, &Group::waits, "latchkey_wait_seconds", "histogram",
          "How long attempts took, by the kind of event that ended them.");
    write(out, groups, &Group::holds, "latchkey_hold_seconds", "histogram",
          "How long locks were held, by the kind of event that ended the hold.");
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

  struct Group {
    std::map<Event::Kind, std::uint64_t> events;
    std::map<Event::Kind, Histogram> waits;
    std::map<Event::Kind, Histogram> holds;
  };
  using Groups = std::map<std::string, Group>;

  struct Counts {
    std::mutex mutex;
    Groups groups;
    std::size_t named = 0;

    Group& group_for(const std::string& label, std::size_t limit) {
      if (!label.empty() && !groups.contains(label)) {
        if (named >= limit) return groups["_overflow"];
        ++named;
      }
      return groups[label];
    }
  };

  struct State {
    MetricsOptions options;
    detail::PerProcess<Counts> counts;
  };

  /// Valid UTF-8 of bounded length, ready to stand between quotes. Empty for a client's own events.
  [[nodiscard]] std::string label_for(std::string_view name) const {
    if (name.empty()) return {};
    if (!state_->options.group) return "all";
    std::string label;
    for (const char byte : detail::printable(state_->options.group(name))) {
      if (byte == '\\' || byte == '"') label += '\\';
      label += byte;
    }
    return label;
  }

  template <class Series>
  static void write(std::string& out, const Groups& groups, Series Group::*family,
                    const std::string& metric, const char* type, const char* help) {
    out.append("# HELP ").append(metric).append(" ").append(help).append("\n");
    out.append("# TYPE ").append(metric).append(" ").append(type).append("\n");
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

#include "torture/checker.hpp"

#include <algorithm>
#include <map>
#include <ostream>

#include "support/wait.hpp"

namespace torture {
namespace {

/// The holds of one name, in the order in which they began.
using Timeline = std::vector<const Hold*>;

std::string seconds_text(Time time) {
  return std::to_string(std::chrono::duration<double>{time}.count());
}

std::string describe(const Hold& hold) {
  return "\n  " + lock_name(hold.name) + ' ' + to_string(hold.kind) + ", worker " +
         std::to_string(hold.worker) + ", asked " + seconds_text(hold.asked) + ", valid " +
         seconds_text(hold.from) + " to " + seconds_text(hold.until) + ", fence " +
         std::to_string(hold.fence) +
         (hold.told < hold.until ? ", told of its loss " + seconds_text(hold.told) : "");
}

Time believed_until(const Hold& hold) {
  return std::min(hold.until, hold.told);
}

/// What a hazard excuses: leases that were asked for before `span` ended, and whose holders knew
/// by `leases_end` that they were over, may meet rivals once `span` has begun.
struct Excuse {
  Span span;
  Time leases_end;
};

Excuse excuse_for(const Hazard& hazard, Millis ttl) {
  if (hazard.cause == Hazard::Cause::data_loss) return {hazard.span, hazard.span.until + kNotice};
  const Time closed = hazard.span.until + window(hazard.cause);
  // Nothing renews a lease that the store has lost, so it lasts one TTL at most.
  const Time last_grant = std::min(closed, hazard.repaired);
  return {{hazard.span.from, last_grant}, last_grant + ttl};
}

class Checker {
 public:
  Checker(const History& history, const Workload& workload)
      : history_{history}, workload_{workload} {
    for (const Hazard& hazard : history.hazards) {
      excuses_.push_back(excuse_for(hazard, workload.ttl));
    }
  }

  Report run() && {
    std::map<std::size_t, Timeline> timelines;
    for (const Hold& hold : history_.holds) timelines[hold.name].push_back(&hold);
    for (auto& [name, timeline] : timelines) {
      std::sort(timeline.begin(), timeline.end(),
                [](const Hold* a, const Hold* b) { return a->from < b->from; });
      check_exclusion(timeline);
      if (workload_.fencing) check_fences(timeline);
    }
    check_updates();
    check_retention();
    check_recovery();
    check_expiry();
    check_activity();
    return std::move(report_);
  }

 private:
  void violate(Rule rule, std::string text) {
    report_.violations.push_back({rule, std::move(text)});
  }

  bool hazard_within(Time from, Time until) const {
    return std::any_of(excuses_.begin(), excuses_.end(), [&](const Excuse& excuse) {
      return excuse.span.from <= until && from <= excuse.span.until;
    });
  }

  /// Whether the store may have been without this hold at that time.
  bool may_be_lost(const Hold& hold, Time time) const {
    return std::any_of(excuses_.begin(), excuses_.end(), [&](const Excuse& excuse) {
      return excuse.span.from <= time && hold.asked <= excuse.span.until &&
             believed_until(hold) <= excuse.leases_end;
    });
  }

  void check_exclusion(const Timeline& timeline) {
    Timeline valid;
    for (const Hold* hold : timeline) {
      if (hold->until <= hold->from) continue;
      std::erase_if(valid, [&](const Hold* other) {
        return other->until <= hold->from ||
               (other->told <= hold->from && may_be_lost(*other, hold->from));
      });
      Timeline remembered = valid;
      std::erase_if(remembered, [&](const Hold* other) {
        return may_be_lost(*other, hold->from) || may_be_lost(*hold, hold->from);
      });
      if (!fits(*hold, remembered)) {
        std::string text = "too many holders at once:";
        for (const Hold* other : remembered) text += describe(*other);
        violate(Rule::exclusion, text + describe(*hold));
      } else if (!fits(*hold, valid)) {
        ++report_.excused_overlaps;
      } else if (hold->kind == Kind::reader && !remembered.empty() &&
                 remembered.back()->fence != hold->fence) {
        violate(Rule::fence_order, "readers hold together under different fences:" +
                                       describe(*remembered.back()) + describe(*hold));
      }
      valid.push_back(hold);
    }
  }

  static bool fits(const Hold& hold, const Timeline& others) {
    if (writes(hold.kind)) return others.empty();
    if (hold.kind == Kind::permit && others.size() >= std::size_t{kPermits}) return false;
    return std::all_of(others.begin(), others.end(),
                       [&](const Hold* other) { return other->kind == hold.kind; });
  }

  void check_fences(const Timeline& timeline) {
    // The holds that raised the fence.
    Timeline highest;
    std::map<std::int64_t, Time> first_asked;
    for (const Hold* hold : timeline) {
      if (hold->kind == Kind::permit) continue;
      // A reader inherits the fence of its group, which a failover can bring back for one TTL.
      const Time minted_after =
          writes(hold->kind)
              ? hold->asked
              : first_asked.try_emplace(hold->fence, hold->asked).first->second - workload_.ttl;
      // A grant that had lapsed or been forgotten on arrival may have been overtaken on its way.
      const bool in_turn = hold->until > hold->from && !hazard_within(minted_after, hold->from);
      const auto end =
          in_turn ? highest.end()
                  : std::partition_point(highest.begin(), highest.end(), [&](const Hold* earlier) {
                      return earlier->from < minted_after;
                    });
      if (end != highest.begin() && !may_follow(**std::prev(end), *hold)) {
        violate(Rule::fence_order,
                "a fence did not rise:" + describe(**std::prev(end)) + describe(*hold));
      }
      if (highest.empty() || hold->fence > highest.back()->fence) highest.push_back(hold);
    }
  }

  static bool may_follow(const Hold& earlier, const Hold& later) {
    const bool readers = earlier.kind == Kind::reader && later.kind == Kind::reader;
    return later.fence > earlier.fence || (readers && later.fence == earlier.fence);
  }

  void check_updates() {
    for (std::size_t name = 0; name < history_.rows.size(); ++name) {
      const Row& row = history_.rows[name];
      report_.lost_updates += row.writes - row.value;
      if (workload_.fencing && row.writes != row.value) {
        violate(Rule::no_lost_update, lock_name(name) + " is " + std::to_string(row.value) +
                                          " after " + std::to_string(row.writes) + " increments");
      }
    }
  }

  void check_retention() {
    for (const HealthyLock& lock : history_.healthy_locks) {
      const auto covers = [&](const Hold& hold) {
        return hold.worker == lock.worker && hold.name == lock.name &&
               hold.from <= lock.span.from && lock.span.until <= believed_until(hold);
      };
      if (std::none_of(history_.holds.begin(), history_.holds.end(), covers)) {
        ++report_.healthy_locks_lost;
        violate(Rule::retention, "worker " + std::to_string(lock.worker) + " lost " +
                                     lock_name(lock.name) + ", a healthy lock, before " +
                                     seconds_text(lock.span.until));
      }
    }
  }

  void check_recovery() {
    std::vector<Time> names(workload_.names(), Time::max());
    std::vector<Time> workers(kWorkers, Time::max());
    for (const Hold& hold : history_.holds) {
      if (hold.asked < history_.faults_ended) continue;
      for (Time* first : {&names.at(hold.name), &workers.at(hold.worker)}) {
        *first = std::min(*first, hold.from - history_.faults_ended);
      }
    }
    const auto expect = [&](Time delay, const std::string& who) {
      if (delay > support::kPatience) return violate(Rule::recovery, who + " did not recover");
      report_.recovery = std::max(report_.recovery, delay);
    };
    for (std::size_t i = 0; i < names.size(); ++i) expect(names[i], lock_name(i));
    for (std::size_t i = 0; i < kWorkers; ++i) expect(workers[i], "worker " + std::to_string(i));
  }

  void check_expiry() {
    for (const Key& key : history_.keys) {
      if (!key.left) {
        violate(Rule::expiry, key.name + " has no expiry");
      } else if (*key.left > key.limit) {
        violate(Rule::expiry, key.name + " has " + std::to_string(key.left->count()) + " ms left");
      }
    }
    for (const Key& key : history_.leftovers) violate(Rule::expiry, key.name + " was left behind");
  }

  void check_activity() {
    for (const Hold& hold : history_.holds) {
      if (hold.first) ++report_.acquisitions.at(static_cast<std::size_t>(hold.kind));
      if (hold.refused) ++report_.refused;
    }
    for (const Kind kind : workload_.kinds()) {
      if (report_.acquisitions.at(static_cast<std::size_t>(kind)) == 0) {
        violate(Rule::activity, std::string{"no acquisition of kind "} + to_string(kind));
      }
    }
    if (history_.faults.empty()) violate(Rule::activity, "no fault was injected");
    if (std::none_of(history_.rows.begin(), history_.rows.end(),
                     [](const Row& row) { return row.writes > 0; })) {
      violate(Rule::activity, "nothing was written");
    }
  }

  const History& history_;
  const Workload& workload_;
  std::vector<Excuse> excuses_;
  Report report_;
};

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Violation& violation) {
  return stream << violation.text;
}

Time window(Hazard::Cause cause) {
  using std::chrono::seconds;
  switch (cause) {
    case Hazard::Cause::data_loss:
      break;
    case Hazard::Cause::host_name_move:
      return seconds{10};
    case Hazard::Cause::stalled_etcd_leader_wakes:
      return seconds{7};
  }
  return {};
}

Report check(const History& history, const Workload& workload) {
  return Checker{history, workload}.run();
}

}  // namespace torture

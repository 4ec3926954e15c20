#include "redis/admin/scan.hpp"

#include <bitset>

#include <latchkey/detail/base/gather.hpp>
#include "redis/admin/lock_value.hpp"
#include "redis/cluster/slot_map.hpp"

namespace latchkey::detail::redis {
namespace {

using SlotSet = std::bitset<slot_count>;

std::string glob_for_prefix(std::string_view prefix) {
  std::string glob;
  for (const char byte : prefix) {
    if (std::string_view{"*?[]\\"}.find(byte) != std::string_view::npos) glob += '\\';
    glob += byte;
  }
  return glob + '*';
}

/// The key is not a string, or is outside the user's ACL and so none of its locks.
bool rules_out_the_key(const ServerError& error) {
  return error.kind == ServerError::Kind::wrong_type ||
         error.kind == ServerError::Kind::no_key_permission;
}

using Keys = std::vector<std::string>;

/// Sends `command_for` each key, and gives those whose reply `passes`.
void filter_keys(Router& router, Keys keys, Command (*command_for)(const std::string&),
                 bool (*passes)(Reply), Done<Keys> done) {
  const auto all = std::make_shared<Keys>(std::move(keys));
  auto keep = [all, done = std::move(done)](Results<bool> passed) {
    Keys kept;
    for (std::size_t index = 0; index < all->size(); ++index) {
      if (Fault* fault = std::get_if<Fault>(&passed[index])) return done(std::move(*fault));
      if (std::get<bool>(passed[index])) kept.push_back(std::move((*all)[index]));
    }
    done(std::move(kept));
  };
  const auto send = [&](std::size_t index, Done<bool> one) {
    const std::string& key = (*all)[index];
    router.send(
        {command_for(key), slot_of(key), [passes, one = std::move(one)](const Response& response) {
           if (!response.error) return one(passes(response.reply));
           rules_out_the_key(*response.error) ? one(false) : one(response.error->fault);
         }});
  };
  gather<bool>(all->size(), send, std::move(keep));
}

/// A read counts as a use, which spoils a cache's choice of what to evict. From Redis 7.2, a
/// connection can turn that off. If the server or the ACL refuses, the keys are read all the same.
void filter_by_value(Router& router, Keys keys, Done<Keys> done) {
  if (keys.empty()) return done(Keys{});
  const auto set_no_touch = [&router, slot = slot_of(keys.front())](const char* state) {
    router.send({{"CLIENT", "NO-TOUCH", state}, slot, [](const Response&) {}});
  };
  set_no_touch("ON");
  filter_keys(
      router, std::move(keys),
      [](const std::string& key) {
        return Command{"GETRANGE", key, "0", std::to_string(token_size)};
      },
      [](Reply reply) { return is_latchkey_value(reply.text().value_or("")); }, std::move(done));
  set_no_touch("OFF");  // Locks share the connection, and their use should count.
}

/// In a Cluster, the slot map is read between two primaries. A slot counts as done if the primary
/// had it both before and after its walk, so one that moves meanwhile is walked at its new home.
///
///   State     Reply                                Next
///   starting  PING, which finds the topology       walking, or mapping in a Cluster
///   mapping   the map                              walking, or the end if every slot is done
///   walking   the last keys                        the end, or mapping in a Cluster
///   walking   a fault, in a Cluster                mapping: the primary may have been replaced
class RedisScan final : public Scan, public std::enable_shared_from_this<RedisScan> {
 public:
  RedisScan(Loop& loop, Router& router, KeyFilter filter)
      : loop_{loop}, router_{router}, filter_{std::move(filter)} {}

  void next(Done<Step> done) override {
    if (state_ == State::starting) return send({"PING"}, &RedisScan::on_ping, std::move(done));
    if (state_ == State::mapping) {
      return send({"CLUSTER", "SLOTS"}, &RedisScan::on_map, std::move(done));
    }
    if (router_.behind_strict_proxy()) {
      return loop_.defer([done = std::move(done)] {
        done(Fault{Errc::unsupported, "this proxy doesn't pass SCAN on; list each of its servers"});
      });
    }
    send({"SCAN", cursor_, "MATCH", glob_for_prefix(filter_.prefix), "COUNT",
          std::to_string(step_size_.keys()), "TYPE", "string"},
         &RedisScan::on_keys, std::move(done));
  }

 private:
  enum class State { starting, mapping, walking };
  using Handler = void (RedisScan::*)(const Response&, const Done<Step>&);

  void send(Command command, Handler handler, Done<Step> done) {
    auto on_reply = [self = shared_from_this(), handler,
                     done = std::move(done)](const Response& response) {
      if (!response.error) return ((*self).*handler)(response, done);
      if (self->cluster_) self->state_ = State::mapping;
      done(response.error->fault);
    };
    router_.send(
        {.command = std::move(command),
         .slot = map_slot_,
         .done = std::move(on_reply),
         .node = cluster_ && state_ == State::walking ? &router_.node(*server_) : nullptr});
    // If the node that has this slot is down, another one may have the map.
    if (state_ != State::walking) map_slot_ = static_cast<Slot>((map_slot_ + 6007) % slot_count);
  }

  void on_ping(const Response& /*response*/, const Done<Step>& done) {
    cluster_ = router_.in_cluster();
    state_ = cluster_ ? State::mapping : State::walking;
    next(done);
  }

  void on_map(const Response& response, const Done<Step>& done) {
    const SlotMap map = slot_map_in(response.reply, response.node->endpoint());
    if (map.ranges.empty()) return done(outage("the Cluster has no slots"));
    const auto open_slots_of = [&](const Endpoint& primary) {
      SlotSet slots;
      for (const auto& range : map.ranges) {
        if (range.primary != primary) continue;
        for (std::size_t slot = range.first; slot <= range.last; ++slot) slots.set(slot);
      }
      return slots & ~done_slots_;
    };

    state_ = State::walking;
    if (server_) slots_ &= open_slots_of(*server_);
    if (std::exchange(walked_, false)) done_slots_ |= std::exchange(slots_, {});
    if (slots_.any()) return next(done);

    for (const auto& range : map.ranges) {
      std::size_t slot = range.first;
      while (slot <= range.last && done_slots_[slot]) ++slot;
      if (slot > range.last) continue;
      server_ = range.primary;
      slots_ = open_slots_of(range.primary);
      reset_cursor();
      step_size_ = {};
      return next(done);
    }
    done(Step{.last = true});
  }

  // Assigning the literal itself draws a false -Wrestrict warning from GCC 12 at -O3.
  void reset_cursor() { cursor_ = std::string{"0"}; }

  void on_keys(const Response& response, const Done<Step>& done) {
    const auto cursor = response.reply[0].text();
    const Reply found = response.reply[1];
    if (!cursor || !found.is_array()) return done(unexpected_reply());
    // A cursor means nothing to the server that has taken over.
    if (std::exchange(server_, response.node->endpoint()) != response.node->endpoint() &&
        cursor_ != "0") {
      reset_cursor();
      return done(Step{});
    }

    std::vector<std::string> keys;
    std::size_t bytes = 0;
    for (std::size_t index = 0; index < found.size(); ++index) {
      const std::string_view key = found[index].text().value_or("");
      bytes += key.size();
      if ((!cluster_ || slots_[slot_of(key)]) && filter_.wanted(key)) keys.emplace_back(key);
    }
    const std::size_t examined = std::max(found.size(), cursor == "0" ? 0 : step_size_.keys());
    step_size_.adapt(bytes);
    locks_among(router_, std::move(keys),
                [self = shared_from_this(), done, examined,
                 cursor = std::string{*cursor}](Result<std::vector<std::string>> locks) {
                  if (Fault* fault = std::get_if<Fault>(&locks)) return done(std::move(*fault));
                  const bool last = self->advance_to(cursor);
                  done(Step{std::get<0>(std::move(locks)), examined, last});
                });
  }

  /// True at the end of the whole scan.
  bool advance_to(const std::string& cursor) {
    cursor_ = cursor;
    walked_ = cursor == "0";
    if (walked_ && cluster_) state_ = State::mapping;
    return walked_ && !cluster_;
  }

  Loop& loop_;
  Router& router_;
  const KeyFilter filter_;
  State state_ = State::starting;
  bool cluster_ = false;
  Slot map_slot_ = 0;
  SlotSet done_slots_;

  // The present walk.
  std::optional<Endpoint> server_;
  SlotSet slots_;
  std::string cursor_ = "0";
  StepSize step_size_;
  bool walked_ = false;
};

}  // namespace

std::shared_ptr<Scan> make_scan(Loop& loop, Router& router, KeyFilter filter) {
  return std::make_shared<RedisScan>(loop, router, std::move(filter));
}

void locks_among(Router& router, std::vector<std::string> keys,
                 Done<std::vector<std::string>> done) {
  // Every lock expires, and PTTL doesn't count as a use.
  filter_keys(
      router, std::move(keys),
      [](const std::string& key) {
        return Command{"PTTL", key};
      },
      [](Reply reply) { return reply.integer() >= 0; },
      [&router, done = std::move(done)](Result<Keys> expiring) {
        if (Fault* fault = std::get_if<Fault>(&expiring)) return done(std::move(*fault));
        filter_by_value(router, std::get<Keys>(std::move(expiring)), done);
      });
}

}  // namespace latchkey::detail::redis

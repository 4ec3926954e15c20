#include "zookeeper/inspect.hpp"

#include <algorithm>

#include <latchkey/detail/store/placeholder.hpp>
#include "base/unless_failed.hpp"
#include "zookeeper/breaking.hpp"
#include "zookeeper/paths.hpp"

namespace latchkey::detail::zookeeper {
namespace {

constexpr std::size_t paths_per_step = 64;

/// A holder or a waiter, of any library.
struct Participant {
  std::string token;
  std::vector<std::string> nodes;
  bool reader = false;
  bool has_marker = false;

  [[nodiscard]] bool is_latchkey() const { return nodes.size() == markers.size(); }
};

std::vector<Participant> participants_in(const Reply& queue) {
  std::vector<Participant> all;
  for (const QueueNode& node : QueueNode::in_order(queue.names)) {
    if (all.empty() || all.back().token != node.token) {
      all.push_back({std::string{node.token}, {}, node.reader, node.has_marker});
    }
    all.back().nodes.emplace_back(node.name);
  }
  return all;
}

std::optional<Millis> time_left(const Reply& node) {
  const auto written = parse_number(node.data);
  if (!written || *written > max_ttl.count()) return std::nullopt;
  return node.time_left(Millis{*written});
}

/// What is read of a queue: these two nodes of its first participant, and then the owner's node of
/// each of the first participants.
enum Read : std::size_t { first_ttl, first_revoke, first_owner };

LockInfo summarise(const Session& session, const std::vector<Participant>& all,
                   const std::vector<Reply>& replies) {
  const Participant& first = all.front();
  const Reply& first_node = replies[first_ttl];
  const auto is_writer = [](const Participant& each) { return !each.reader; };
  const auto holders = static_cast<std::size_t>(
      first.reader ? std::find_if(all.begin(), all.end(), is_writer) - all.begin() : 1);
  LockInfo info{.kind = first.reader ? LockInfo::Kind::shared : LockInfo::Kind::exclusive,
                .remaining = first.is_latchkey() ? time_left(first_node) : std::nullopt,
                .waiters = all.size() - holders,
                .holder_count = holders,
                .looks_like_lock = first.has_marker && (first_node.ephemeral || !first_node.ok())};
  for (std::size_t index = 0; first_owner + index < replies.size(); ++index) {
    const Reply& node = replies[first_owner + index];
    const std::string& owner = node.data;
    if (index < holders) {
      const auto last_chance = first.is_latchkey() ? std::nullopt : time_to_let_go(session, node);
      const bool marked = first.is_latchkey() ? replies[first_revoke].data == revoke_message
                                              : last_chance.has_value();
      if (last_chance && holders == 1) info.remaining = last_chance;
      info.holders.push_back(marked ? marked_holder(all[index].token)
                                    : LockInfo::Holder{all[index].token, owner});
      info.holders.back().remaining = last_chance ? last_chance : info.remaining;
    } else {
      const auto kind = all[index].reader ? LockInfo::Kind::shared : LockInfo::Kind::exclusive;
      info.first_waiters.push_back({all[index].token, owner, kind});
    }
  }
  return info;
}

/// If the holder leaves while its nodes are read, it goes on with the next.
void read_owners(Session& session, const std::string& path, std::vector<Participant> all,
                 Done<LockInfo> done) {
  if (all.empty()) return done(LockInfo{});
  const auto read = [&path](const Participant& each, std::size_t node) {
    return requests::get_data(path + '/' + each.nodes[each.is_latchkey() ? node : 0]);
  };
  std::vector<Request> reads{read(all.front(), ttl_node), read(all.front(), revoke_node)};
  for (std::size_t index = 0; index < std::min(all.size(), max_named_waiters + 1); ++index) {
    reads.push_back(read(all[index], owner_node));
  }
  const auto then = [&session, path, all = std::move(all)](const std::vector<Reply>& replies,
                                                           const Done<LockInfo>& to) {
    const auto is_there = [](const Reply& reply) { return reply.status != Status::no_node; };
    const auto owners = replies.begin() + first_owner;
    const auto gone = std::find_if(owners, replies.end(), is_there) - owners;
    if (gone == 0) return to(summarise(session, all, replies));
    read_owners(session, path, {all.begin() + gone, all.end()}, to);
  };
  session.send_all(std::move(reads), unless_failed<std::vector<Reply>>(std::move(done), then));
}

/// ZooKeeper lists a node's children only all at once. Later steps see which of them are held.
class ChrootScan final : public Scan, public std::enable_shared_from_this<ChrootScan> {
 public:
  ChrootScan(Session& session, std::string chroot, KeyFilter filter)
      : session_{session}, chroot_{std::move(chroot)}, filter_{std::move(filter)} {}

  void next(Done<Step> done) override {
    if (!keys_.empty()) return read_queues(std::move(done));
    if (names_.empty()) return read_names(std::move(done));
    // The sync only makes the answer come later, as a request's must.
    const auto then = [this, self = shared_from_this()](const Reply&, const Done<Step>& to) {
      to(filter_names());
    };
    session_.send(requests::sync(), unless_failed<Reply>(std::move(done), then));
  }

 private:
  void read_names(Done<Step> done) {
    const std::string path = chroot_.empty() ? "/" : chroot_;
    const auto then = [this, self = shared_from_this(), path](Reply& reply, const Done<Step>& to) {
      if (!reply.ok() && reply.status != Status::no_node) return to(reply.fault(path));
      names_ = std::move(reply.names);
      to(filter_names());
    };
    read_current_children(session_, path, unless_failed<Reply>(std::move(done), then));
  }

  Step filter_names() {
    std::size_t count = 0;
    for (; count < StepSize::most_keys && !names_.empty(); ++count, names_.pop_back()) {
      auto key = key_of_child(chroot_, names_.back());
      if (key && filter_.wanted(*key)) keys_.push_back(std::move(*key));
    }
    return {.examined = count - keys_.size(), .last = keys_.empty() && names_.empty()};
  }

  void read_queues(Done<Step> done) {
    std::vector<Request> reads;
    for (auto key = keys_.rbegin(); key != keys_.rend() && reads.size() < paths_per_step; ++key) {
      reads.push_back(requests::get_children(lock_path(chroot_, *key)));
    }
    const auto then = [this, self = shared_from_this()](const std::vector<Reply>& queues,
                                                        const Done<Step>& to) {
      const auto contends = [](const std::string& name) {
        return QueueNode::parse(name).value_or(QueueNode{}).has_marker;
      };
      for (const Reply& queue : queues) {
        // A path that this user may not read is someone else's.
        const bool known = queue.status == Status::no_node || queue.status == Status::no_auth;
        if (!queue.ok() && !known) return to(queue.fault(chroot_));
      }
      Step step{.examined = queues.size(), .last = queues.size() == keys_.size() && names_.empty()};
      for (const Reply& queue : queues) {
        if (std::any_of(queue.names.begin(), queue.names.end(), contends)) {
          step.keys.push_back(std::move(keys_.back()));
        }
        keys_.pop_back();
      }
      to(std::move(step));
    };
    session_.send_all(std::move(reads), unless_failed<std::vector<Reply>>(std::move(done), then));
  }

  Session& session_;
  const std::string chroot_;
  const KeyFilter filter_;
  std::vector<std::string> names_;  // The children that are yet to be filtered.
  std::vector<std::string> keys_;   // The wanted ones that are yet to be looked at.
};

}  // namespace

void read_current_children(Session& session, const std::string& path, Done<Reply> done) {
  const auto then = [path](std::vector<Reply>& replies, const Done<Reply>& to) {
    replies.front().ok() ? to(std::move(replies.back())) : to(replies.front().fault(path));
  };
  session.send_all({requests::sync(), requests::get_children(path)},
                   unless_failed<std::vector<Reply>>(std::move(done), then));
}

void inspect_lock(Session& session, const std::string& path, Done<LockInfo> done) {
  const auto then = [&session, path](const Reply& queue, const Done<LockInfo>& to) {
    if (!queue.ok() && queue.status != Status::no_node) return to(queue.fault(path));
    read_owners(session, path, participants_in(queue), to);
  };
  read_current_children(session, path, unless_failed<Reply>(std::move(done), then));
}

std::shared_ptr<Scan> make_scan(Session& session, std::string chroot, KeyFilter filter) {
  return std::make_shared<ChrootScan>(session, std::move(chroot), std::move(filter));
}

}  // namespace latchkey::detail::zookeeper

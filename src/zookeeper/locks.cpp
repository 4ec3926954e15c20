// Locks: from a claim's nodes to its grant, and the session's events.

#include "zookeeper/locks.hpp"

#include <algorithm>
#include <limits>

#include "base/unless_failed.hpp"
#include "zookeeper/breaking.hpp"
#include "zookeeper/inspect.hpp"
#include "zookeeper/paths.hpp"

namespace latchkey::detail::zookeeper {
namespace {

/// Java clients refuse a list of children that is over 1 MiB, which is about 17,000.
constexpr std::size_t max_queue_nodes = 12'000;
/// A path's counter sticks at the largest int, and numbers then repeat.
constexpr std::int64_t last_safe_sequence = std::numeric_limits<std::int32_t>::max() - 1'000'000;
/// Enough to find that the path is missing, that the chroot is, and that a rival has made both.
constexpr int max_creates = 4;
/// A watch is never missed. A waiter asks unprompted only in case its own nodes were deleted.
constexpr Millis probe_while_watching{5000};
constexpr std::size_t max_contested_paths = 4096;

std::string_view name_in(const Contender& claim, std::string_view node) {
  return node.substr(std::min(node.size(), claim.path.size() + 1));
}

/// None if the nodes are not the ones that the claim asked for.
std::optional<std::int64_t> first_sequence(const Contender& claim) {
  const auto own = [&claim](const std::string& path) {
    const auto node = QueueNode::parse(name_in(claim, path));
    return node && node->token == claim.token && path.starts_with(claim.path);
  };
  if (claim.nodes.size() != markers.size()) return std::nullopt;
  if (!std::all_of(claim.nodes.begin(), claim.nodes.end(), own)) return std::nullopt;
  return QueueNode::parse(claim.nodes.front()).value_or(QueueNode{}).sequence;
}

std::size_t hash_of(const Contender& claim) {
  return std::hash<std::string>{}(claim.path);
}

}  // namespace

Locks::Entry::Entry(Locks& locks, ContenderPtr its_claim)
    : claim{std::move(its_claim)}, expiry{locks.loop_, [this, &locks] {
                                            locks.remove_in_background(claim);
                                          }} {}

std::size_t Locks::session_bytes(std::string_view path) {
  constexpr std::size_t length_field = 4;
  constexpr std::size_t longest_name = std::string_view{"/_c_-__lock__"}.size() + token_size;
  return markers.size() * (length_field + path.size() + longest_name + sequence_digits);
}

void Locks::acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) {
  const Call call{std::static_pointer_cast<Contender>(claim), attempt, loop_.now()};
  Done<Answer> finish = [this, own = call.claim, done = std::move(done)](Result<Answer> result) {
    if (own->in_doubt) queues_.leave(*own);
    done(std::move(result));
  };
  if (call.claim->in_doubt) {
    const auto then = [this, call](bool, const Done<Answer>& to) { join(call, to); };
    remove_nodes(call.claim, unless_failed<bool>(std::move(finish), then));
  } else if (!call.claim->nodes.empty()) {
    loop_.defer([this, call, finish = std::move(finish)] { find_place(call, finish); });
  } else if (!attempt.wait && contested_.contains(hash_of(*call.claim))) {
    look_then_join(call, std::move(finish));
  } else {
    join(call, std::move(finish));
  }
}

// Test and test-and-set. A try that finds the lock busy leaves its nodes in the queue for a round
// trip, and meanwhile they make other tries fail. With enough callers nobody would ever get the
// lock, so after one failure a client reads the queue before it creates nodes.
void Locks::look_then_join(const Call& call, Done<Answer> done) {
  const auto then = [this, call](const Reply& children, const Done<Answer>& to) {
    std::vector<std::string> ahead;
    for (const QueueNode& node : QueueNode::in_order(children.names)) {
      if (node.has_marker) ahead.emplace_back(node.name);
    }
    ahead.empty() ? join(call, to) : on_busy(call, ahead, to);
  };
  read_current_children(session_, call.claim->path, unless_failed<Reply>(std::move(done), then));
}

// Creates the nodes and reads the queue, in one round trip. Behind another claim of this client, it
// reads only the queue's length.
void Locks::join(Call call, Done<Answer> done) {
  Contender& claim = *call.claim;
  if (bytes_ + session_bytes(claim.path) > max_session_bytes) {
    const Fault full{Errc::refused, "this client holds or awaits " +
                                        std::to_string(entries_.size()) +
                                        " locks, and more in one session could leave ZooKeeper "
                                        "unable to restart; use several clients, or shorter names"};
    return loop_.defer([done = std::move(done), full] { done(full); });
  }
  if (entries_.try_emplace(&claim, *this, call.claim).second) bytes_ += session_bytes(claim.path);
  claim.needs_cleanup = claim.in_doubt = true;
  ++call.creates;
  queues_.enter(claim);
  call.lists = queues_.first_before(claim) == nullptr;

  std::vector<Request> parts;
  // It is the parent's ACL that says who may delete a node.
  if (call.create_parent) {
    parts.push_back(requests::create(claim.path, {}, NodeKind::container, config_.acl));
  }
  std::array<std::string, markers.size()> data;
  data[ttl_node] = std::to_string(claim.mode.ttl.count());
  data[owner_node] = claim.owner;
  for (std::size_t node = 0; node < markers.size(); ++node) {
    parts.push_back(requests::create(claim.path + '/' + node_prefix(claim.token, markers[node]),
                                     data[node], NodeKind::ephemeral_sequential, config_.acl));
  }
  // The names of the new nodes are kept even if the read fails. They can then be deleted by name,
  // which works on a path whose children are too many to list.
  const auto created = std::make_shared<Result<Reply>>();
  session_.send(requests::multi(parts),
                [created](Result<Reply> result) { *created = std::move(result); });
  session_.send(call.lists ? requests::get_children(claim.path) : requests::exists(claim.path),
                [this, call, created, done = std::move(done)](const Result<Reply>& read) {
                  if (const auto* reply = std::get_if<Reply>(created.get())) {
                    return on_created(call, *reply, read, done);
                  }
                  const auto& fault = std::get<Fault>(*created);
                  if (fault.may_have_run) {
                    late_creates_.expect(call.claim);
                  } else {
                    forget(*call.claim);
                  }
                  done(fault);
                });
}

void Locks::on_created(const Call& call, const Reply& created, const Result<Reply>& read,
                       const Done<Answer>& done) {
  Contender& claim = *call.claim;
  if (!created.ok()) {
    const Fault fault = created.fault(claim.path);
    if (fault.may_have_run) return done(fault);
    forget(claim);
    Call next = call;
    next.create_parent = created.status == Status::no_node;
    const bool curable = next.create_parent || created.status == Status::node_exists;
    if (!curable || call.creates >= max_creates) return done(fault);
    return call.create_parent && next.create_parent ? create_chroot(next, done) : join(next, done);
  }

  const std::ptrdiff_t parents = call.create_parent && !created.names.empty() ? 1 : 0;
  claim.nodes.assign(created.names.begin() + parents, created.names.end());
  claim.zxid = created.zxid;
  claim.made_path = call.create_parent;
  const auto sequence = first_sequence(claim);
  if (!sequence) return done(unexpected_reply());
  claim.sequence = *sequence;
  if (*sequence > last_safe_sequence) {
    // Deleting the path starts its counter again. The server refuses while it has children.
    return remove_nodes(call.claim, [this, path = claim.path, done](const Result<bool>&) {
      session_.send(requests::remove(path), [path, done](const Result<Reply>&) {
        done(outage(quote(path, Begins::anywhere) +
                    " has used up its sequence numbers, and must be deleted"));
      });
    });
  }
  claim.in_doubt = false;
  if (const SessionBound& bound = session_.bound(); call.attempt.margin > bound.max_margin()) {
    return done(Fault{Errc::unsupported,
                      "the margin of " + in_millis(call.attempt.margin) +
                          " is over two fifths of the session timeout, " +
                          in_millis(bound.timeout()) +
                          ", so the lock would be lost between heartbeats; lower the margin, or "
                          "raise session_timeout and the servers' maxSessionTimeout"});
  }
  if (const Fault* fault = std::get_if<Fault>(&read)) return done(*fault);
  const auto& queue = std::get<Reply>(read);
  if (call.attempt.wait && (call.lists ? queue.names.size() : queue.children) > max_queue_nodes) {
    return done(Fault{Errc::refused, quote(claim.path, Begins::anywhere) +
                                         " has over 12,000 children, and more " +
                                         "could leave Java clients unable to read them"});
  }
  if (!call.lists) return find_place(call, done);
  const Result<Queues::Ahead> ahead = queues_.ahead_in(queue, claim);
  if (const Fault* fault = std::get_if<Fault>(&ahead)) return done(*fault);
  on_place(call, std::get<Queues::Ahead>(ahead), done);
}

void Locks::create_chroot(const Call& call, Done<Answer> done) {
  const std::string& chroot = config_.chroot;
  std::vector<Request> creates;
  for (std::size_t end = 1; end <= chroot.size(); ++end) {
    if (end < chroot.size() && chroot[end] != '/') continue;
    creates.push_back(requests::create(chroot.substr(0, end), {}, NodeKind::persistent));
  }
  const auto then = [this, call](const std::vector<Reply>& replies, const Done<Answer>& to) {
    // An ancestor that exists may be refused too. Only the last one that could be tried counts.
    const auto last = std::find_if(replies.rbegin(), replies.rend(), [](const Reply& reply) {
      return reply.status != Status::no_node;
    });
    if (last == replies.rend()) return to(unexpected_reply());
    if (!last->ok() && last->status != Status::node_exists) return to(last->fault(config_.chroot));
    join(call, to);
  };
  session_.send_all(std::move(creates), unless_failed<std::vector<Reply>>(std::move(done), then));
}

void Locks::find_place(const Call& call, const Done<Answer>& done) {
  if (call.claim->nodes.empty()) return on_place(call, std::nullopt, done);
  if (const Contender* first = queues_.first_before(*call.claim)) {
    if (!call.attempt.wait) return done(busy_for_now(*call.claim));
    // Only one of a client's waiters for a key asks unprompted. If that is this one, the first in
    // line needs waking.
    if (call.creates == 0) listener_.wake(first->token);
    return done(Answer{.queued = true, .probe_after = probe_while_watching});
  }
  const auto then = [this, call](const Queues::Ahead& ahead, const Done<Answer>& to) {
    on_place(call, ahead, to);
  };
  queues_.find_ahead(call.claim, unless_failed<Queues::Ahead>(done, then));
}

void Locks::on_place(const Call& call, const Queues::Ahead& ahead, const Done<Answer>& done) {
  Contender& claim = *call.claim;
  stop_watching(claim);
  if (!ahead || !entries_.contains(&claim)) {
    claim.in_doubt = true;  // So the next attempt clears up, and starts again at the back.
    return done(outage("its nodes under " + quote(claim.path, Begins::anywhere) + " were deleted"));
  }
  ahead->empty() ? grant(call, done) : on_busy(call, *ahead, done);
}

// A holder with a single node is another library's, which won't let go when it is broken. So its
// node is deleted here, once it has been marked for long enough.
void Locks::on_busy(const Call& call, const std::vector<std::string>& ahead,
                    const Done<Answer>& done) {
  const std::string parent = call.claim->path + '/';
  const auto then = [this, call, last = parent + ahead.back()](bool removed,
                                                               const Done<Answer>& to) {
    if (removed) return to(Answer{.undecided = true});
    call.attempt.wait ? wait_behind(call.claim, last, to) : to(busy_for_now(*call.claim));
  };
  const auto token = [](const std::string& name) {
    return QueueNode::parse(name).value_or(QueueNode{}).token;
  };
  if (ahead.size() > 1 && token(ahead[0]) == token(ahead[1])) return then(false, done);
  remove_if_overdue(session_, parent + ahead.front(), unless_failed<bool>(done, then));
}

Answer Locks::busy_for_now(const Contender& claim) {
  if (contested_.size() >= max_contested_paths) contested_.clear();
  contested_.insert(hash_of(claim));
  return {};
}

void Locks::grant(const Call& call, const Done<Answer>& done) {
  Contender& claim = *call.claim;
  claim.granted = true;
  queues_.leave(claim);
  contested_.erase(hash_of(claim));
  claim.lease.lengthen(call.began, claim.mode.ttl);
  entries_.at(&claim).expiry.set(claim.lease.expiry);
  if (call.creates == 0) {
    // Only for `inspect`, which would otherwise count the TTL from the start of the wait.
    session_.send(requests::set_data(claim.nodes[ttl_node], std::to_string(claim.mode.ttl.count())),
                  [](const Result<Reply>&) {});
  }
  done(Answer{
      .granted = true, .fence = config_.fence_base + claim.zxid, .limit = session_.bound().end()});
}

// Unlike `exists`, `get_data` leaves no watch on a node that has already gone.
void Locks::wait_behind(const ContenderPtr& claim, const std::string& path, Done<Answer> done) {
  const auto then = [this, claim, path](const Reply& reply, const Done<Answer>& to) {
    if (reply.status == Status::no_node) return to(Answer{.probe_after = {}});
    if (reply.status == Status::no_auth) return to(Answer{});  // It can't be watched, so poll.
    if (!reply.ok()) return to(reply.fault(path));
    if (!reply.ephemeral) {
      return to(Fault{Errc::refused, quote(path, Begins::anywhere) +
                                         " is not ephemeral, so the wait would never " +
                                         "end; use another name, or delete the node"});
    }
    claim->watched = path;
    watchers_[path] = claim.get();
    to(Answer{.queued = true, .probe_after = probe_while_watching});
  };
  session_.send(requests::get_data(path, true), unless_failed<Reply>(std::move(done), then));
}

void Locks::stop_watching(Contender& claim) {
  const auto found = watchers_.find(std::exchange(claim.watched, {}));
  if (found != watchers_.end() && found->second == &claim) watchers_.erase(found);
}

// Drops the entry's reference to the claim, so the caller must hold another.
void Locks::forget(Contender& claim) {
  stop_watching(claim);
  queues_.leave(claim);
  if (std::exchange(claim.made_path, false)) empty_paths_.add(claim.path, claim.zxid);
  claim.nodes.clear();
  claim.lease = {};
  claim.needs_cleanup = claim.in_doubt = claim.granted = claim.broken = false;
  if (entries_.erase(&claim) > 0) bytes_ -= session_bytes(claim.path);
}

void Locks::on_heartbeat() {
  listener_.update_limits([end = session_.bound().end()](const Claim& claim) {
    return std::min(static_cast<const Contender&>(claim).lease.end, end);
  });
  // The client gives up a release once the TTL has passed, but a node lasts as long as its session.
  for (const auto& [key, entry] : entries_) {
    const bool abandoned = entry.claim.use_count() == 1;
    if (abandoned || entry.claim->removal_failed) remove_in_background(entry.claim);
  }
  late_creates_.sweep();
}

void Locks::on_watch(const std::string& path) {
  const auto found = watchers_.find(path);
  if (found != watchers_.end()) listener_.wake(found->second->token);
}

void Locks::on_disconnected() {
  listener_.wake_all_waiters();
}

void Locks::on_expired() {
  while (!entries_.empty()) forget(*ContenderPtr{entries_.begin()->second.claim});
  late_creates_.clear();
  listener_.wake_all_waiters();
  listener_.lose_leases("its ZooKeeper session has expired");
}

}  // namespace latchkey::detail::zookeeper

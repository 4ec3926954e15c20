#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "zookeeper/empty_paths.hpp"
#include "zookeeper/late_creates.hpp"
#include "zookeeper/queues.hpp"
#include "zookeeper/session.hpp"

namespace latchkey::detail::zookeeper {

/// The end of a session is logged as one record, with all of its paths. A server can't read a
/// record of over 1 MiB, and then never starts again (ZOOKEEPER-4306).
inline constexpr std::size_t max_session_bytes = std::size_t{512} * 1024;

/// Acquires, renews and releases locks. A claim creates ephemeral sequential nodes under the lock's
/// path, and holds the lock once no node has a lower number.
///
/// The server keeps those nodes for as long as the session. So the TTL is enforced here, and a
/// claim stays registered until its nodes are known to be gone.
class Locks final : private Session::Owner {
 public:
  Locks(Loop& loop, Listener& listener, const Config& config, const ClientOptions& options)
      : loop_{loop}, listener_{listener}, config_{config}, session_{loop, *this, config, options} {}

  /// What one contender for the lock at `path` counts towards `max_session_bytes`.
  static std::size_t session_bytes(std::string_view path);

  Session& session() { return session_; }

  // As in Backend.
  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done);
  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done);
  void release(const ClaimPtr& claim, Done<bool> done);

 private:
  struct Entry {
    Entry(Locks& locks, ContenderPtr its_claim);
    ContenderPtr claim;
    Timer expiry;  ///< Set once it is granted.
  };

  /// One call of `acquire`.
  struct Call {
    ContenderPtr claim;
    Attempt attempt;
    Time began{};
    bool create_parent = false;
    bool lists = false;  ///< The path's children are read with the create.
    int creates = 0;
  };

  void look_then_join(const Call& call, Done<Answer> done);
  void join(Call call, Done<Answer> done);
  void on_created(const Call& call, const Reply& created, const Result<Reply>& read,
                  const Done<Answer>& done);
  void create_chroot(const Call& call, Done<Answer> done);
  void find_place(const Call& call, const Done<Answer>& done);
  void on_place(const Call& call, const Queues::Ahead& ahead, const Done<Answer>& done);
  void on_busy(const Call& call, const std::vector<std::string>& ahead, const Done<Answer>& done);
  Answer busy_for_now(const Contender& claim);
  void grant(const Call& call, const Done<Answer>& done);
  void wait_behind(const ContenderPtr& claim, const std::string& path, Done<Answer> done);
  Result<Renewed> on_renewed(Contender& claim, const std::vector<Reply>& replies, Time sent,
                             const Renewal& renewal);
  void remove_nodes(const ContenderPtr& claim, Done<bool> done);
  void remove_in_background(const ContenderPtr& claim);
  void stop_watching(Contender& claim);
  void forget(Contender& claim);

  [[nodiscard]] bool has_nodes() const override { return !entries_.empty(); }
  void on_heartbeat() override;
  void on_watch(const std::string& path) override;
  void on_disconnected() override;
  void on_expired() override;

  Loop& loop_;
  Listener& listener_;
  const Config& config_;
  Session session_;
  Queues queues_{session_, listener_};
  EmptyPaths empty_paths_{session_};
  LateCreates late_creates_{loop_, session_};
  std::unordered_map<const Claim*, Entry> entries_;             // Every claim that may have nodes.
  std::size_t bytes_ = 0;                                       // Their `session_bytes`.
  std::unordered_map<std::string, const Contender*> watchers_;  // By the path that each watches.
  std::unordered_set<std::size_t> contested_;  // Hashes of paths whose last try found them busy.
};

}  // namespace latchkey::detail::zookeeper

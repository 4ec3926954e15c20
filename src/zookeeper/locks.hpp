#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "zookeeper/late_creates.hpp"
#include "zookeeper/session.hpp"

namespace latchkey::detail::zookeeper {

/// The end of a session is logged as one record, with all of its paths. A server can't read a
/// record of over 1 MiB, and then never starts again (ZOOKEEPER-4306).
inline constexpr std::size_t max_session_bytes = std::size_t{512} * 1024;

/// A claim, and what it has in ZooKeeper.
struct Contender : Claim {
  Contender(Claim claim, std::string its_path)
      : Claim{std::move(claim)}, path{std::move(its_path)} {}

  const std::string path;          ///< The lock's.
  std::vector<std::string> nodes;  ///< Their paths, in the order of `markers`; or none.
  std::int64_t zxid = 0;           ///< At which they were created.
  std::string watched;             ///< The path of the node ahead.
  Validity lease;                  ///< By the TTLs that were confirmed, whatever the session does.
  bool in_doubt = false;           ///< It may have nodes, which only its token can find.
  bool granted = false;
  bool broken = false;    ///< Its nodes have been marked, or are not the ones it made.
  bool released = false;  ///< Its nodes are to be deleted.
  bool freed = false;     ///< They were, while it held the lock.
  bool removal_failed = false;
};

/// Acquires, renews and releases locks. A claim creates ephemeral sequential nodes under the lock's
/// path, and holds the lock once no node has a lower number.
///
/// The server keeps those nodes for as long as the session. So the TTL is enforced here, and a
/// claim stays registered until its nodes are known to be gone.
class Locks final : private Session::Owner {
 public:
  Locks(Loop& loop, Listener& listener, const Config& config, const ClientOptions& options)
      : loop_{loop},
        listener_{listener},
        config_{config},
        session_{loop, listener, *this, config, options} {}

  /// What one contender for the lock at `path` counts towards `max_session_bytes`.
  static std::size_t session_bytes(std::string_view path);

  Session& session() { return session_; }

  // As in Backend.
  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done);
  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done);
  void release(const ClaimPtr& claim, Done<bool> done);

 private:
  using ContenderPtr = std::shared_ptr<Contender>;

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
    int creates = 0;
  };

  void join(Call call, Done<Answer> done);
  void on_created(const Call& call, const Reply& created, const Result<Reply>& listed,
                  const Done<Answer>& done);
  void create_chroot(const Call& call, Done<Answer> done);
  void on_queue(const Call& call, const Reply& queue, const Done<Answer>& done);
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
  LateCreates late_creates_{loop_, session_};
  std::unordered_map<const Claim*, Entry> entries_;             // Every claim that may have nodes.
  std::size_t bytes_ = 0;                                       // Their `session_bytes`.
  std::unordered_map<std::string, const Contender*> watchers_;  // By the path that each watches.
};

}  // namespace latchkey::detail::zookeeper

#include "redlock/quorum_node.hpp"

#include <algorithm>

namespace latchkey::detail::redlock {
namespace {

/// The least time between two checks of every lease that one node's dropped connections cause. It
/// is well within the restart grace.
constexpr Millis check_spacing{400};

}  // namespace

QuorumNode::QuorumNode(Loop& loop, Listener& listener, const ClientOptions& options,
                       const redis::Config& config, std::shared_ptr<CredentialsSource> credentials,
                       const std::deque<QuorumNode>& peers)
    : loop_{loop},
      listener_{listener},
      options_{options},
      peers_{peers},
      store_{loop, *this, options, config, connect_options(config, std::move(credentials))} {}

redis::ConnectOptions QuorumNode::connect_options(const redis::Config& config,
                                                  std::shared_ptr<CredentialsSource> credentials) {
  redis::ConnectOptions options =
      redis::connect_options(loop_, config, options_, std::move(credentials));
  // This process may exit while a node is frozen. The node must still find the release when it
  // wakes, so no request is held back for a batch, and the release script is loaded ahead of time.
  options.batch_writes = false;
  options.extra_steps = {
      {{"INFO"}, [this](redis::Reply reply, redis::ServerInfo&) { return verify_server(reply); }},
      {redis::load_release_script(),
       [](redis::Reply, redis::ServerInfo&) { return std::nullopt; }}};
  return options;
}

bool QuorumNode::stalled() const {
  return outstanding_ > 0 && (failing_ || loop_.now() - heard_at_ > slow_node_limit(options_));
}

void QuorumNode::on_end(Fault* fault) {
  --outstanding_;
  heard_at_ = loop_.now();
  failing_ = fault != nullptr && fault->transient;
  if (fault == nullptr || failing_) misconfiguration_.reset();
  if (fault == nullptr) return;
  fault->cause.insert(0, address_ + ": ");
  if (fault->code == Errc::invalid_argument) misconfiguration_ = Fault{fault->code, fault->cause};
}

void QuorumNode::acquire(const NodeClaimPtr& part, Millis ttl, const ClaimPtr& former,
                         Done<bool> done) {
  part->acquiring = true;
  part->claim->mode.ttl = ttl;
  part->longest = std::max(part->longest, ttl);
  auto on_answer = [this, part, done = std::move(done)](Result<Answer> result) {
    Fault* fault = std::get_if<Fault>(&result);
    const bool granted = fault == nullptr && std::get<Answer>(result).granted;
    part->acquiring = false;
    if (fault == nullptr) part->granted = granted;
    const bool unanswered = fault != nullptr && fault->may_have_run;
    part->in_doubt = part->in_doubt || unanswered;
    part->may_hold = part->may_hold || granted || unanswered;
    // A release that has ended before this request may have overtaken it.
    if (part->released && part->releases == 0) release(part, nullptr);
    for (auto& [renewal, renewed] : std::exchange(part->deferred_renewals, {})) {
      renew(part, renewal, std::move(renewed));
    }
    fault != nullptr ? done(std::move(*fault)) : done(granted);
  };
  store_.backend.acquire(part->claim, {.replaces = former}, tracked<Answer>(std::move(on_answer)));
}

void QuorumNode::renew(const NodeClaimPtr& part, Renewal renewal, Done<bool> done) {
  if (part->acquiring) {
    part->deferred_renewals.emplace_back(renewal, std::move(done));
    return;
  }
  if (!part->may_hold || part->released) return done(false);
  part->longest = std::max(part->longest, renewal.ttl);
  auto on_answer = [part, done = std::move(done)](Result<Renewed> result) {
    if (Fault* fault = std::get_if<Fault>(&result)) return done(std::move(*fault));
    part->granted = std::get<Renewed>(result).held;
    done(part->granted);
  };
  store_.backend.renew(part->claim, renewal, tracked<Renewed>(std::move(on_answer)));
}

// It doesn't wait for an acquire that is out, but follows it down the same connection: a frozen
// node then finds both when it wakes, even if this process has gone by then.
void QuorumNode::release(const NodeClaimPtr& part, Done<bool> done) {
  part->released = true;
  if (!part->may_hold && !part->acquiring) {
    if (done) done(part->freed);
    return;
  }
  const Time now = loop_.now();
  if (!stalled()) {
    hold_shutdown(true);
    shutdown_timer_.set(now + slow_node_limit(options_));
  }
  ++part->releases;
  send_release({part, now + part->longest + timeout_of(options_)}, std::move(done));
}

void QuorumNode::send_release(PendingRelease pending, Done<bool> done) {
  ++releases_in_flight_;
  const ClaimPtr claim = pending.part->claim;
  auto on_answer = [this, pending = std::move(pending),
                    done = std::move(done)](Result<bool> result) {
    NodeClaim& part = *pending.part;
    --releases_in_flight_;
    const Fault* fault = std::get_if<Fault>(&result);
    // One failure may be a stale connection. After two, the node is not worth waiting for.
    const bool failed_twice = fault != nullptr && pending.retried;
    last_release_failed_ = fault != nullptr;
    if (fault == nullptr) {
      part.freed = part.freed || std::get<bool>(result);
      part.may_hold = part.may_hold && part.acquiring;
      result = part.freed;
      backoff_.reset();
    } else if (fault->may_have_run && part.granted) {
      part.freed = true;
    }
    // If another release of this part is under way, that one is retried instead.
    const bool retry = fault != nullptr && part.may_hold && part.releases == 1;
    retry ? failed_releases_.push_back({pending.part, pending.expiry, true})
          : static_cast<void>(--part.releases);

    if (!failed_releases_.empty() && (fault == nullptr || retry_timer_.at() == never)) {
      retry_timer_.set(loop_.now() +
                       (fault == nullptr ? Duration{} : loop_.jitter(backoff_.next())));
    }
    if (failed_twice || (failed_releases_.empty() && releases_in_flight_ == 0))
      hold_shutdown(false);
    if (done) done(std::move(result));
  };
  store_.backend.release(claim, tracked<bool>(std::move(on_answer)));
}

// While the node fails, only one release at a time is retried, so an outage costs the same however
// many are pending.
void QuorumNode::retry_releases() {
  const Time now = loop_.now();
  constexpr std::size_t most_in_flight = 512;
  while (!failed_releases_.empty() &&
         releases_in_flight_ < (last_release_failed_ ? 1 : most_in_flight)) {
    PendingRelease pending = std::move(failed_releases_.front());
    failed_releases_.pop_front();
    now < pending.expiry ? send_release(std::move(pending), nullptr)
                         : static_cast<void>(--pending.part->releases);
  }
}

void QuorumNode::hold_shutdown(bool hold) {
  if (!hold) shutdown_timer_.cancel();
  if (std::exchange(holds_shutdown_, hold) == hold) return;
  hold ? loop_.begin_cleanup() : loop_.end_cleanup();
}

std::optional<Fault> QuorumNode::verify_server(redis::Reply reply) {
  if (const auto fault = redis::fault_in(reply)) {
    return Fault{.code = fault->transient ? fault->code : Errc::denied,
                 .cause = "Redlock needs INFO to tell its nodes apart, but " + fault->cause,
                 .transient = fault->transient,
                 .reason = fault->reason};
  }
  const Facts info = redis::parse_info(reply.text().value_or(""));
  const auto misconfigured = [](const std::string& what) {
    return Fault{Errc::invalid_argument, "it is " + what + "; Redlock needs independent servers"};
  };
  if (fact(info, "cluster_enabled") == "1") return misconfigured("a node of a Cluster");
  if (fact(info, "role") == "slave") {
    return misconfigured("a replica of " + printable(fact(info, "master_host")) + ':' +
                         printable(fact(info, "master_port")));
  }
  if (fact(info, "run_id").empty())
    return misconfigured("not known to be one server: INFO has no run_id");
  run_id_ = fact(info, "run_id");
  for (const QuorumNode& peer : peers_) {
    // Of two names for one server, the first to be seen keeps its vote.
    if (&peer != this && peer.run_id_ == run_id_) {
      run_id_.clear();
      return misconfigured("the same server as " + peer.address_);
    }
  }
  return std::nullopt;
}

void QuorumNode::report(Event event) {
  if (event.kind != Event::Kind::restart_grace) {
    // Other warnings are raised once for each client, not for each node.
    const auto has_warned = [&](const QuorumNode& peer) {
      return peer.warnings_.contains(event.kind);
    };
    if (std::any_of(peers_.begin(), peers_.end(), has_warned)) return;
    warnings_.insert(event.kind);
  }
  listener_.report(std::move(event));
}

// Even one node's loss can end a lease that had a bare majority, so none is ignored.
void QuorumNode::check_leases() {
  const Time now = loop_.now();
  if (now < next_check_) return check_timer_.set(next_check_);
  check_timer_.cancel();
  next_check_ = now + check_spacing;
  listener_.check_leases();
}

}  // namespace latchkey::detail::redlock

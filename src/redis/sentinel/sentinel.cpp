#include "redis/sentinel/sentinel.hpp"

#include <algorithm>
#include <vector>

#include "redis/sentinel/sentinel_votes.hpp"
#include "redis/topology/announced.hpp"
#include "redis/topology/probes.hpp"
#include "redis/topology/topology.hpp"

namespace latchkey::detail::redis {
namespace {

/// After a forced failover the old primary goes on granting locks for about ten seconds, and drops
/// no connection. So the sentinels are asked this often.
constexpr Millis sentinel_interval{250};
/// How long a sentinel that hides its epoch is not asked for it.
constexpr Millis hidden_epoch_memory{60'000};
/// How long a client that has lost its primary holds out against a minority that may be stale.
constexpr Millis minority_delay{5000};

/// The primary that the sentinels name. All of them are asked, since any one may be out of date.
class Sentinels final : public Topology, private Survey::Owner {
 public:
  explicit Sentinels(const Context& context)
      : Topology{context},
        service_{context.config.service},
        survey_{loop_, *this, context.config.endpoints, sentinel_interval, options_.timeout},
        probes_{loop_,
                survey_,
                {.timeout = options_.timeout,
                 .tls = options_.tls,
                 .credentials = context.config.sentinel_credentials,
                 .to_sentinel = true}} {
    options_.verify_server = [](const ServerInfo& server) -> std::optional<Fault> {
      if (!server.replica && server.mode != ServerInfo::Mode::cluster) return std::nullopt;
      return outage("the sentinels name a server that is not a primary yet");
    };
  }

  Node* locate(Slot /*slot*/) override { return survey_.up_to_date() ? primary_ : nullptr; }
  [[nodiscard]] Node* last_known(Slot /*slot*/) const override { return primary_; }

  // Unless a sentinel says otherwise, there is at least one.
  [[nodiscard]] int replicas_of(const Node& /*node*/) const override {
    std::optional<std::int64_t> most;
    for (const Sentinel& each : sentinels_) most = std::max(most, each.replicas);
    return static_cast<int>(std::min<std::int64_t>(most.value_or(1), max_cluster_size));
  }

  bool vouches_for(const Node& node, Time since) override {
    std::vector<SentinelVote> recent;
    std::size_t voters = 0;
    for (std::size_t index = 0; index < sentinels_.size(); ++index) {
      const Sentinel& each = sentinels_[index];
      if (!each.vote && answers_in_another_family(index)) continue;
      ++voters;
      if (each.vote && each.asked_at >= since) recent.push_back(*each.vote);
    }
    const auto names_it = [&](const SentinelVote& vote) { return vote.primary == node.endpoint(); };
    const auto yes = static_cast<std::size_t>(std::ranges::count_if(recent, names_it));
    if (2 * yes > voters && &node == primary_) {
      if (const auto elected = elect_primary(recent); elected && names_it(*elected)) return true;
    }
    survey_.ask_soon();
    return false;
  }

  [[nodiscard]] std::string_view advice_if_unreachable() const override {
    return "the sentinels announce this address, so if there is NAT in between, have the server "
           "announce one that clients can reach";
  }

 private:
  struct Sentinel {
    std::optional<SentinelVote> vote;  ///< Its last answer,
    Time asked_at{};                   ///< and when that was asked for.
    /// It has changed its answer, and a majority has yet to confirm the new one.
    bool has_news = false;
    std::optional<std::int64_t> epoch;
    std::optional<Fault> epoch_fault;
    Time ask_for_epoch_at{};
    std::optional<std::int64_t> replicas;
  };

  /// "localhost" has two addresses, and is one sentinel.
  [[nodiscard]] bool answers_in_another_family(std::size_t index) const {
    const Address& address = survey_.entries()[index].address;
    return std::ranges::any_of(survey_.entries(), [&](const Survey::Entry& other) {
      return !other.fault && other.address.name == address.name &&
             other.address.storage.ss_family != address.storage.ss_family;
    });
  }

  void on_lost(Node& node) override {
    if (&node == primary_) survey_.invalidate();
  }

  void on_new_addresses() override {
    probes_.close_all();
    sentinels_.assign(survey_.entries().size(), {});
  }

  // During a failover, SENTINEL MASTER gives the new epoch with the old address. So only its epoch
  // is used, and it goes first: an old epoch with a new address does no harm.
  void ask(std::size_t index, Survey::Answered done) override {
    Connection& connection = probes_[index];
    if (sentinels_.size() > 1 && loop_.now() >= sentinels_[index].ask_for_epoch_at) {
      connection.send({"SENTINEL", "master", service_}, [this, index](const Result<Reply>& result) {
        if (const Reply* reply = std::get_if<Reply>(&result)) on_epoch(sentinels_[index], *reply);
      });
    }
    connection.send(
        {"SENTINEL", "get-master-addr-by-name", service_},
        [this, index, done, asked = loop_.now()](const Result<Reply>& result) {
          const Reply* reply = std::get_if<Reply>(&result);
          done(reply != nullptr ? on_primary(index, *reply, asked) : std::get<Fault>(result));
        });
  }

  void on_epoch(Sentinel& sentinel, Reply reply) const {
    const bool hidden = reply.error() && ServerError::parse(*reply.error()).forbidden();
    // Without its epoch, one sentinel's answer would turn the vote into one by numbers.
    sentinel.epoch_fault = hidden ? std::nullopt : fault_in(reply);
    sentinel.epoch = parse_number(field_in(reply, "config-epoch"));
    sentinel.replicas = parse_number(field_in(reply, "num-slaves"));
    if (hidden) sentinel.ask_for_epoch_at = loop_.now() + hidden_epoch_memory;
  }

  std::optional<Fault> on_primary(std::size_t index, Reply reply, Time asked) {
    Sentinel& sentinel = sentinels_[index];
    if (reply.error().value_or("").starts_with("ERR unknown command")) {
      return Fault{Errc::invalid_argument,
                   "this is not a sentinel; list the sentinels, or use redis://"};
    }
    if (reply.error()) return fault_in(reply);
    if (reply.is_nil()) return Fault{Errc::refused, "it knows no service " + quote(service_)};
    const auto primary =
        announced(reply[0].text().value_or(""), parse_number(reply[1].text().value_or("")),
                  survey_.entries()[index].address.name);
    if (!primary) return unexpected_reply();
    if (sentinel.epoch_fault) return outage(sentinel.epoch_fault->cause);
    if (sentinel.vote && sentinel.vote->primary != *primary) sentinel.has_news = true;
    sentinel.vote = SentinelVote{*primary, sentinel.epoch};
    sentinel.asked_at = asked;
    return std::nullopt;
  }

  [[nodiscard]] bool enough_answers() const override { return survey_.most_answered(); }
  [[nodiscard]] bool in_use() const override { return listener_.in_use(); }

  void decide(const std::optional<Fault>& failure) override {
    std::vector<SentinelVote> votes;
    for (std::size_t index = 0; index < sentinels_.size(); ++index) {
      const auto& vote = sentinels_[index].vote;
      if (vote && survey_.entries()[index].has_vote()) votes.push_back(*vote);
    }
    const bool most_heard = 2 * votes.size() > sentinels_.size();
    if (const auto elected = elect_primary(votes)) {
      dispute_.reset();
      if (most_heard || believable(*elected)) follow(*elected, most_heard);
    } else if (!votes.empty()) {
      dispute_ = disagreement(votes);
    }
    if (primary_ != nullptr) return router_.resume(nullptr, std::nullopt);

    std::optional<Fault> fault = failure ? failure : dispute_;
    if (!fault) return;
    if (failure) fault->cause.insert(0, "sentinel ");
    survey_.invalidate();
    router_.resume(nullptr, fault);
  }

  /// Whether to go by a minority of the sentinels. They may be the ones that a partition has left
  /// behind, so they have to bring news.
  bool believable(const SentinelVote& vote) {
    if (primary_ == nullptr || primary_->endpoint() == vote.primary) return true;
    const bool news =
        vote.epoch && epoch_ && vote.epoch != epoch_
            ? vote.epoch > epoch_
            : std::any_of(sentinels_.begin(), sentinels_.end(), [&](const Sentinel& each) {
                return each.has_news && each.vote->primary == vote.primary;
              });
    const Time now = loop_.now();
    contradicted_since_ =
        primary_->ready_connection() != nullptr ? never : std::min(contradicted_since_, now);
    return news || now - minority_delay >= contradicted_since_;
  }

  void follow(const SentinelVote& vote, bool most_heard) {
    contradicted_since_ = never;
    for (Sentinel& each : sentinels_) {
      if (most_heard && each.vote && each.vote->primary == vote.primary) each.has_news = false;
    }
    Node* former = std::exchange(primary_, &node(vote.primary));
    epoch_ = most_heard || former != primary_ ? vote.epoch : std::max(epoch_, vote.epoch);
    if (former == nullptr || former == primary_) return;
    former->disconnect(outage("the sentinels have chosen another primary"));
    announce_failover();
  }

  static Fault disagreement(const std::vector<SentinelVote>& votes) {
    std::string cause = "the sentinels disagree on the primary, and none has a majority:";
    for (const SentinelVote& vote : votes) cause.append(" ").append(vote.primary.text());
    return outage(std::move(cause));
  }

  const std::string service_;
  Survey survey_;
  Probes probes_;
  std::vector<Sentinel> sentinels_;  // One for each of the survey's entries.
  Node* primary_ = nullptr;
  std::optional<std::int64_t> epoch_;  // At which it was elected.
  Time contradicted_since_ = never;    // By a minority, with no connection to the primary.
};

}  // namespace

std::unique_ptr<Topology> make_sentinels(const Topology::Context& context) {
  return std::make_unique<Sentinels>(context);
}

}  // namespace latchkey::detail::redis

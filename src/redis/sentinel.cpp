#include <vector>

#include "redis/decode.hpp"
#include "redis/probes.hpp"
#include "redis/sentinel_votes.hpp"
#include "redis/topology.hpp"

namespace latchkey::detail::redis {
namespace {

/// After a forced failover the old primary goes on granting locks for about ten seconds, and drops
/// no connection. So the sentinels are asked this often.
constexpr Millis sentinel_interval{250};
/// How long a sentinel that hides its epoch is not asked for it.
constexpr Millis hidden_epoch_memory{60'000};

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

  [[nodiscard]] std::string_view advice_if_unreachable() const override {
    return "the sentinels announce this address, so if there is NAT in between, have the server "
           "announce one that clients can reach";
  }

 private:
  struct Sentinel {
    std::optional<SentinelVote> vote;  ///< Its last answer, kept while it is silent.
    std::optional<std::int64_t> epoch;
    Time ask_for_epoch_at{};
  };

  void on_lost(Node& node, bool reachable) override {
    if (&node != primary_) return;
    survey_.invalidate();
    if (reachable) return;
    // What silent sentinels said must not keep the client on a primary that has gone.
    for (std::size_t index = 0; index < sentinels_.size(); ++index) {
      if (survey_.entries()[index].fault) sentinels_[index].vote.reset();
    }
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
    connection.send({"SENTINEL", "get-master-addr-by-name", service_},
                    [this, index, done](const Result<Reply>& result) {
                      const Reply* reply = std::get_if<Reply>(&result);
                      done(reply != nullptr ? on_primary(index, *reply) : std::get<Fault>(result));
                    });
  }

  void on_epoch(Sentinel& sentinel, Reply reply) const {
    sentinel.epoch = config_epoch_in(reply);
    if (reply.error().value_or("").starts_with("NOPERM")) {
      sentinel.ask_for_epoch_at = loop_.now() + hidden_epoch_memory;
    }
  }

  std::optional<Fault> on_primary(std::size_t index, Reply reply) {
    Sentinel& sentinel = sentinels_[index];
    sentinel.vote.reset();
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
    sentinel.vote = SentinelVote{*primary, sentinel.epoch};
    return std::nullopt;
  }

  [[nodiscard]] bool enough_answers() const override { return survey_.most_answered(); }
  [[nodiscard]] bool in_use() const override { return listener_.in_use(); }

  void decide(const std::optional<Fault>& failure) override {
    std::vector<SentinelVote> current;
    std::vector<SentinelVote> all;
    for (std::size_t index = 0; index < sentinels_.size(); ++index) {
      if (!sentinels_[index].vote) continue;
      all.push_back(*sentinels_[index].vote);
      if (!survey_.entries()[index].fault) current.push_back(all.back());
    }
    // The last words of silent sentinels count against a minority, which may be the stale one.
    std::optional<Endpoint> elected;
    if (2 * current.size() <= sentinels_.size()) elected = elect_primary(all);
    if (!elected) elected = elect_primary(current);

    if (elected) {
      dispute_.reset();
      follow(node(*elected));
    } else if (!current.empty()) {
      dispute_ = disagreement(current);
    }
    if (primary_ != nullptr) return router_.resume(nullptr, std::nullopt);

    std::optional<Fault> fault = failure ? failure : dispute_;
    if (!fault) return;
    if (failure) fault->cause.insert(0, "sentinel ");
    survey_.invalidate();
    router_.resume(nullptr, fault);
  }

  void follow(Node& primary) {
    Node* former = std::exchange(primary_, &primary);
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
};

}  // namespace

std::unique_ptr<Topology> make_sentinels(const Topology::Context& context) {
  return std::make_unique<Sentinels>(context);
}

}  // namespace latchkey::detail::redis

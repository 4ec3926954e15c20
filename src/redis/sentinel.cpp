#include <deque>

#include "redis/decode.hpp"
#include "redis/server_error.hpp"
#include "redis/topology.hpp"

namespace latchkey::detail::redis {
namespace {

/// After a forced failover the old primary goes on granting locks for about ten seconds, and drops
/// no connection. So what the sentinels said is trusted only this long.
constexpr Millis fresh_for{250};
/// While the primary is known, slow or dead sentinels hold a request up for no longer than this.
constexpr Millis longest_hold{50};

class Sentinels final : public Topology {
 public:
  Sentinels(Loop& loop, Owner& owner, const Config& config, const Login& login)
      : loop_{loop},
        owner_{owner},
        service_{config.service},
        login_{.timeout = login.timeout,
               .tls = login.tls,
               .credentials = config.sentinel_credentials,
               .to_sentinel = true} {
    for (const Endpoint& endpoint : config.endpoints) {
      sentinels_.emplace_back(loop, endpoint, login_, Connection::Hooks{});
    }
  }

  Node* locate(Slot /*slot*/) override {
    if (!asking_ && (primary_ == nullptr || loop_.now() >= ask_again_at_)) {
      asking_ = true;
      asked_ = 0;
      worst_.reset();
      if (primary_ != nullptr) hold_timer_.set(loop_.now() + longest_hold);
      ask();
    }
    return hold_timer_.at() == never ? primary_ : nullptr;
  }

  [[nodiscard]] Node* last_known(Slot /*slot*/) const override { return primary_; }

  void on_lost(Node& node) override {
    if (&node == primary_) ask_again_at_ = {};
  }

 private:
  void ask() {
    sentinels_[current_].send({"SENTINEL", "get-master-addr-by-name", service_},
                              discovery_patience(login_.timeout, sentinels_.size()),
                              [this](const Result<Reply>& result) { on_answer(result); });
  }

  void on_answer(const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) return try_next(std::get<Fault>(result));
    if (const auto error = reply->error()) {
      if (!error->starts_with("ERR unknown command"))
        return try_next(ServerError::parse(*error).fault);
      return try_next(
          {Errc::invalid_argument, "this is not a sentinel; list the sentinels, or use redis://"});
    }
    if (reply->is_nil()) return try_next({Errc::refused, "it knows no service " + quote(service_)});
    const auto endpoint =
        announced((*reply)[0].text().value_or(""), parse_number((*reply)[1].text().value_or("")),
                  sentinels_[current_].endpoint());
    if (!endpoint) return try_next(unexpected_reply());

    Node* former = std::exchange(primary_, &owner_.node(*endpoint));
    if (former != nullptr && former != primary_) {
      former->disconnect(outage("the sentinels have chosen another primary"));
      owner_.on_failover();
    }
    settle(std::nullopt);
  }

  void try_next(Fault fault) {
    fault.cause = "sentinel " + sentinels_[current_].endpoint().text() + ": " + fault.cause;
    fault.may_have_run = false;
    // The whole round is worth repeating if any sentinel may answer next time. A denial says most.
    const bool transient = fault.transient || (worst_ && worst_->transient);
    if (!worst_ || !fault.transient) worst_ = std::move(fault);
    worst_->transient = transient;

    current_ = (current_ + 1) % sentinels_.size();
    if (++asked_ < sentinels_.size()) return ask();
    settle(primary_ == nullptr ? worst_ : std::nullopt);
  }

  void settle(const std::optional<Fault>& fault) {
    asking_ = false;
    ask_again_at_ = loop_.now() + fresh_for;
    hold_timer_.cancel();
    owner_.on_settled(fault);
  }

  Loop& loop_;
  Owner& owner_;
  std::string service_;
  Login login_;
  std::deque<Connection> sentinels_;
  std::size_t current_ = 0;  // The last that answered.
  std::size_t asked_ = 0;
  bool asking_ = false;
  std::optional<Fault> worst_;
  Node* primary_ = nullptr;
  Time ask_again_at_{};
  Timer hold_timer_{loop_, [this] { owner_.on_settled(std::nullopt); }};
};

}  // namespace

std::unique_ptr<Topology> make_sentinels(Loop& loop, Topology::Owner& owner, const Config& config,
                                         const Login& login) {
  return std::make_unique<Sentinels>(loop, owner, config, login);
}

}  // namespace latchkey::detail::redis

#include "zookeeper/session.hpp"

#include <algorithm>
#include <limits>

#include <latchkey/detail/base/gather.hpp>

namespace latchkey::detail::zookeeper {
namespace {

constexpr std::size_t max_logins = 64;

/// `config` is the reply to a read of the members, which has a line for each. Where an ACL hides
/// them, the zxid tells: its upper half counts elections.
bool is_ensemble(const Reply& config) {
  if (!config.ok()) return config.zxid > std::numeric_limits<std::uint32_t>::max();
  return config.data.find("\nserver.") != std::string::npos;
}

}  // namespace

Session::Session(Loop& loop, Owner& owner, const Config& config, const ClientOptions& options)
    : loop_{loop},
      owner_{owner},
      config_{config},
      timeout_{timeout_of(options)},
      tls_{tls_source(loop, config.tls)},
      credentials_source_{credentials_source(loop, options)} {
  if (config.credentials) logins_.push_back(*config.credentials);
}

void Session::send(Request request, Done<Reply> done) {
  queued_.push_back({std::move(request), std::move(done)});
  advance_soon();
}

void Session::send_all(std::vector<Request> requests, Done<std::vector<Reply>> done) {
  gather<Reply>(
      requests.size(),
      [&](std::size_t index, Done<Reply> one) { send(std::move(requests[index]), std::move(one)); },
      [done = std::move(done)](Results<Reply> replies) { done(all_values(std::move(replies))); });
}

void Session::advance_soon() {
  if (!std::exchange(advance_due_, true)) loop_.defer_write([this] { advance(); });
}

void Session::advance() {
  advance_due_ = false;
  if (queued_.empty()) return;
  if (state_ == State::closed) {
    state_ = State::resolving;
    preparation_.set(loop_.now() + timeout_ * 3 / 4);
    resolver_.start();
    choose_address();
  } else if (state_ == State::ready && bound_.stale(loop_.now())) {
    connection_.close(outage("the connection was not used for too long"));
  } else if (state_ == State::ready) {
    for (; !queued_.empty(); queued_.pop_front()) {
      connection_.write(queued_.front().request, std::move(queued_.front().done));
    }
    connection_.flush();
  }
}

// Runs after each lookup too, so that a client follows a host name that moves.
void Session::choose_address() {
  const std::vector<Address> addresses = resolver_.addresses();
  // A name that has yet to be resolved is another server to try.
  address_count_ = std::max(addresses.size(), config_.endpoints.size());
  const auto last = std::find(addresses.begin(), addresses.end(), address_);
  if (state_ == State::ready && last == addresses.end()) {
    return connection_.close(outage("the host name no longer leads there"));
  }
  if (state_ != State::resolving) return;
  if (!addresses.empty()) {
    const auto next = static_cast<std::size_t>(last - addresses.begin()) + 1;
    connect(addresses[(last != addresses.end() ? next : first_address_) % addresses.size()]);
  } else if (const auto fault = resolver_.fault(); fault && !resolver_.busy()) {
    on_closed(*fault);
  }
}

void Session::connect(const Address& address) {
  state_ = State::connecting;
  address_ = address;
  dialer_.prepare(tls_.get(), credentials_source_.get(), [this, address](const auto& result) {
    if (const Fault* fault = std::get_if<Fault>(&result)) return on_closed(*fault);
    if (const auto& credentials = std::get<0>(result)) add_login(*credentials);
    preparation_.cancel();
    connection_.open(dialer_, address, requests::connect(config_.session_timeout, id_, password_));
  });
}

// A digest identity includes the password. So after a change of password, only the old one may
// renew and delete the nodes that it has made.
void Session::add_login(const Credentials& credentials) {
  std::erase_if(logins_, [&](const Credentials& each) {
    return !owner_.has_nodes() ||
           (each.username == credentials.username && each.password == credentials.password);
  });
  if (logins_.size() == max_logins) logins_.erase(logins_.begin());
  logins_.push_back(credentials);
}

void Session::on_slow_preparation() {
  on_closed(outage(state_ == State::resolving
                       ? "the host name has not been resolved in time"
                       : "the credentials or the TLS files have not been read in time"));
}

std::optional<Fault> Session::on_connected(const Reply& reply, Time sent) {
  const bool resumed = id_ != 0;
  if (reply.session_timeout == Millis::zero()) {
    id_ = 0;
    password_.clear();
    in_ensemble_ = false;
    bound_ = {};
    owner_.on_expired();
    return outage("the session has expired");
  }
  if (reply.session == 0 || (resumed && reply.session != id_)) return unexpected_reply();
  id_ = reply.session;
  password_ = reply.password;
  const Time promised = bound_.expiry();
  bound_.on_connected(sent, reply.session_timeout);
  if (bound_.expiry() < promised) owner_.on_heartbeat();  // This server grants less than the last.
  if (bound_.stale(loop_.now())) return outage("connecting took most of the session timeout");
  for (const Credentials& login : logins_) connection_.write(requests::log_in(login), nullptr);
  // Reads wait behind this write. So they see all that the session did through its last server.
  if (resumed)
    connection_.write(requests::empty_write(), [this](const auto& result) { on_beat(result); });
  if (in_ensemble_ || !has_several_servers()) {
    become_ready();
  } else {
    state_ = State::checking;
    connection_.write(requests::get_data("/zookeeper/config"),
                      [this](const Result<Reply>& result) { on_members(result); });
  }
  connection_.flush();
  return std::nullopt;
}

// One name's IPv4 and IPv6 addresses may be the same server, as with localhost.
bool Session::has_several_servers() const {
  const std::vector<Address> addresses = resolver_.addresses();
  const auto of_family = [&addresses](int family) {
    return std::ranges::count_if(
        addresses, [family](const Address& each) { return each.storage.ss_family == family; });
  };
  const auto& hosts = config_.endpoints;
  return of_family(AF_INET) > 1 || of_family(AF_INET6) > 1 ||
         std::cmp_less(std::ranges::count(hosts, hosts.front()), hosts.size());
}

void Session::on_members(const Result<Reply>& result) {
  const Reply* config = std::get_if<Reply>(&result);
  if (config == nullptr) return;
  in_ensemble_ = is_ensemble(*config);
  if (in_ensemble_) return become_ready();
  failures_ = address_count_;  // Makes the fault final, without trying the other addresses.
  connection_.close(
      {Errc::refused, address_.value().text() +
                          " is a standalone server, but the URL leads to several, and each would "
                          "grant the same lock; give one address, or make them one ensemble"});
}

void Session::become_ready() {
  state_ = State::ready;
  failures_ = 0;
  heartbeat_.set(loop_.now() + bound_.timeout() / 6);
  advance_soon();
}

std::optional<Fault> Session::on_reply(Op op, const Reply& reply, Time sent) {
  if (op == Op::connect) return on_connected(reply, sent);
  if (ends_connection(reply.status) || (op == Op::auth && !reply.ok())) return reply.fault("/");
  // The leader tests the session first, so these failures also prove that it is alive.
  const bool alive = reply.ok() || reply.status == Status::no_auth;
  if (alive && op != Op::auth) bound_.on_answer(sent, loop_.now(), reply.from_quorum);
  if (reply.from_quorum && loop_.now() - sent < timeout_ / 2) moves_ = 0;
  return std::nullopt;
}

void Session::on_closed(const Fault& fault) {
  dialer_.cancel();
  ++moves_;
  preparation_.cancel();
  heartbeat_.set(loop_.now() + loop_.jitter(backoff_.next()));
  const State before = std::exchange(state_, State::closed);
  if (before == State::ready) {
    owner_.on_disconnected();
    return advance_soon();
  }
  // A fault such as a bad certificate is final only once every address has had its turn.
  ++failures_;
  Fault reported{fault.code, fault.cause, fault.transient || failures_ < address_count_};
  if (before == State::connecting && address_count_ > 1) {
    reported.cause.insert(0, address_.value().text() + ": ");
  }
  loop_.defer([unsent = std::exchange(queued_, {}), reported] {
    for (const Queued& each : unsent) each.done(reported);
  });
}

// There must be time to try another server, within the call and before the locks are lost. But
// once all have had their turn, the ensemble may just be slow, and moving on would end every call.
SilenceLimit Session::silence_limit() const {
  const bool another_to_try = address_count_ > 1 && moves_ < address_count_;
  const SilenceLimit for_calls = another_to_try ? SilenceLimit{timeout_ / 2, "half the timeout"}
                                                : SilenceLimit{timeout_, "the timeout"};
  const SilenceLimit for_locks{bound_.timeout() / 6, "a sixth of session_timeout"};
  const bool urgent = address_count_ > 1 || state_ == State::ready;
  return urgent && owner_.has_nodes() && for_locks.length < for_calls.length ? for_locks
                                                                             : for_calls;
}

void Session::beat() {
  const bool has_nodes = owner_.has_nodes();
  if (state_ != State::ready && !has_nodes) return;
  if (state_ == State::ready) resolver_.start();
  send(has_nodes ? requests::empty_write() : requests::ping(),
       [this](const Result<Reply>& result) { on_beat(result); });
}

// After a fault, `on_closed` has set the timer.
void Session::on_beat(const Result<Reply>& result) {
  if (std::holds_alternative<Fault>(result)) return;
  backoff_.reset();
  heartbeat_.set(loop_.now() + bound_.timeout() / 6);
  owner_.on_heartbeat();
}

}  // namespace latchkey::detail::zookeeper

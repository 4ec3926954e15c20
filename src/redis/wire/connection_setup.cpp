// Connection: from closed to ready.

#include <utility>

#include "redis/wire/connection.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr Millis reconnect_spacing{30};
constexpr Millis reopen_spacing{1000};
constexpr Millis redial_interval{300};

}  // namespace

void Connection::when_ready(std::function<void(const Fault*)> then) {
  waiting_.push_back(std::move(then));
  if (state_ != State::closed) return;
  expect_progress(loop_.now());
  state_ = State::preparing;
  connect_timer_.set(last_attempt_ + loop_.jitter(reconnect_spacing));
}

void Connection::open() {
  if (state_ != State::closed || (failing_ && loop_.now() < last_attempt_ + reopen_spacing)) return;
  when_ready([](const Fault*) {});
}

// The system repeats an unanswered SYN after a second at the earliest. A holder that waited for
// that could miss the grace of a server whose host has just come back.
void Connection::on_connect_timer() {
  if (state_ == State::preparing) return prepare();
  if (state_ != State::handshaking || stream_.connected()) return;
  last_attempt_ = loop_.now();
  begin_handshake(greeting_);
  if (state_ == State::handshaking) set_redial(redial_interval);
}

void Connection::set_redial(Duration after) {
  constexpr Duration first_retransmission = Millis{1000};
  connect_timer_.set(loop_.now() +
                     std::min(std::max(after, 4 * setup_time_), first_retransmission));
}

void Connection::prepare() {
  last_attempt_ = loop_.now();
  dialer_.prepare(options_.tls.get(), options_.credentials_source.get(),
                  [this](const auto& result) { on_prepared(result); });
}

void Connection::on_prepared(const Result<std::optional<Credentials>>& result) {
  if (state_ != State::preparing) return;
  if (const Fault* fault = std::get_if<Fault>(&result)) return drop(*fault);
  credentials_ = options_.credentials_source ? std::get<0>(result) : options_.credentials;
  // The first dial gets longer than a redial, in case the link has become slow.
  const bool redials = hooks_.on_status && (failing_ || setup_time_ > Duration::zero());
  redials ? set_redial(options_.timeout / 4) : connect_timer_.cancel();
  begin_handshake(Greeting::hello);
}

void Connection::begin_handshake(Greeting greeting) {
  if (greeting == Greeting::ping_only &&
      (options_.database != 0 || options_.needs_status || !options_.extra_steps.empty())) {
    return drop({Errc::unsupported,
                 "this is a proxy that closes the connection on HELLO; it can't serve a database "
                 "number, restart_grace, a Cluster or Redlock"});
  }
  state_ = State::handshaking;
  greeting_ = greeting;
  server_ = {};
  server_.strict_proxy = greeting == Greeting::ping_only;
  if (server_.strict_proxy) server_.status.withheld = "this proxy doesn't pass INFO on";
  sent_.clear();
  reader_ = std::make_shared<ReplyReader>();
  dialer_.open(stream_, address_);
  if (state_ != State::handshaking) return;

  send_steps(login_steps(credentials_));
  if (greeting != Greeting::hello) return send_steps({ping_step(options_)});
  send_setup();
}

void Connection::send_setup() {
  send_steps({hello_step(options_)});
  send_steps(setup_steps(options_));
  if (!hooks_.on_status) return;
  send_steps({status_step(options_)});
  if (options_.restart_grace > Millis::zero() && options_.read_grace) {
    send_steps({grace_step(*options_.read_grace)});
  }
}

void Connection::send_steps(std::vector<HandshakeStep> steps) {
  for (HandshakeStep& step : steps) {
    writer_.write(step.command, stream_);
    const auto handler = [this, read = std::move(step.read)](const Result<Reply>& result) {
      const Reply* reply = std::get_if<Reply>(&result);
      if (reply == nullptr) return;
      ever_answered_ = true;
      if (const auto fault = read(*reply, server_)) return drop(*fault);
      if (sent_.empty()) on_steps_passed();
    };
    sent_.push_back({handler, loop_.now()});
  }
}

void Connection::on_steps_passed() {
  if (greeting_ == Greeting::ping_then_hello) {
    greeting_ = Greeting::hello_after_ping;
    return send_setup();
  }
  if (!verified()) return;
  state_ = State::ready;
  failing_ = false;
  connect_timer_.cancel();
  status_at_ = loop_.now();
  setup_time_ = status_at_ - last_attempt_;
  if (hooks_.on_status) hooks_.on_status(false);
  if (hooks_.on_ready) hooks_.on_ready();
  for (const auto& then : std::exchange(waiting_, {})) then(nullptr);
}

bool Connection::verified() {
  const auto fault = options_.verify_server ? options_.verify_server(server_) : std::nullopt;
  if (fault) close(Loss::wrong_server, *fault);
  return !fault;
}

void Connection::refresh_status(Duration max_age) {
  refresh_status(max_age, loop_.now());
}

// It goes ahead of a request in the same write, so that request's reply counts only if this passes.
// Without INFO, HELLO gives the role. A Cluster's replica needs no check, because it redirects.
void Connection::refresh_status(Duration max_age, Time now) {
  if (now - status_at_ < max_age || awaits_status_ || hooks_.on_message) return;
  const bool has_status = server_.status.incarnation != 0;
  if (!has_status && server_.mode != ServerInfo::Mode::standalone) return;
  if (!has_status && now - status_at_ < longest_status_age) return;
  awaits_status_ = true;
  HandshakeStep step = has_status ? status_step(options_) : hello_step(options_);
  write(step.command, now, [this, read = std::move(step.read)](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) return;
    awaits_status_ = false;
    status_at_ = loop_.now();
    const Incarnation before = server_.status.incarnation;
    if (read(*reply, server_) || !verified() || !hooks_.on_status) return;
    hooks_.on_status(server_.status.incarnation != before);
  });
}

void Connection::on_failure(Fault fault) {
  const bool closed_on_us = state_ == State::handshaking && stream_.connected() && fault.transient;
  if (!closed_on_us || server_.mode != ServerInfo::Mode::unknown) return drop(fault);
  if (greeting_ == Greeting::hello) return begin_handshake(Greeting::ping_then_hello);
  if (greeting_ == Greeting::hello_after_ping) return begin_handshake(Greeting::ping_only);
  if (!ever_answered_ && !dialer_.secure()) {
    fault.cause +=
        ", twice and without a reply; a port for TLS does that (use rediss://), and so does a "
        "proxy whose server is down";
  }
  drop(fault);
}

}  // namespace latchkey::detail::redis

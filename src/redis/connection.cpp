#include "redis/connection.hpp"

#include <algorithm>
#include <lua_scripts.hpp>
#include <utility>

#include "redis/server_error.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr Millis reconnect_spacing{20};
constexpr Millis short_round_trip{1};
constexpr std::size_t smallest_batch = 16;

struct Lookup {
  Result<std::vector<Address>> addresses;
  std::optional<Credentials> credentials;
};

Lookup look_up_blocking(const Endpoint& endpoint, const std::function<Credentials()>& fetch) {
  const auto failed = [](const std::string& why) {
    return Lookup{Fault{Errc::denied, "the credentials callback threw" + why, true}, {}};
  };
  try {
    return {resolve(endpoint, true), fetch ? std::optional{fetch()} : std::nullopt};
  } catch (const std::exception& error) {
    return failed(": " + printable(error.what()));
  } catch (...) {
    return failed("");
  }
}

std::optional<Fault> fault_in(Reply reply) {
  if (const auto text = reply.error()) return ServerError::parse(*text).fault;
  return std::nullopt;
}

// The server's words are left out, because an error can repeat the request.
std::optional<Fault> read_auth(Reply reply) {
  const auto text = reply.error();
  if (!text) return std::nullopt;
  if (text->starts_with("ERR max number of clients"))
    return outage("the server has too many clients");
  if (text->find("without any password configured") != std::string_view::npos) {
    return Fault{Errc::denied, "a password was given, but the server has none; leave it out"};
  }
  return Fault{Errc::denied, "the server did not accept the user name and password"};
}

}  // namespace

Connection::Connection(Loop& loop, Endpoint endpoint, const Login& login, Hooks hooks)
    : loop_{loop}, endpoint_{std::move(endpoint)}, login_{login}, hooks_{std::move(hooks)} {}

void Connection::send(const Command& command, Duration patience, Handler handler) {
  // A plain port sits on a TLS greeting. Give up before the caller does, so that it hears why.
  if (login_.tls && state_ != State::ready) patience -= patience / 10;
  const Time now = loop_.now();
  read_interest_.set(true);
  if (now + patience < progress_timer_.at()) progress_timer_.set(now + patience);
  if (state_ != State::ready) {
    held_.push_back({std::move(handler), now, patience});
    held_bytes_ += command.bytes();
    if (state_ == State::closed) connect_timer_.set(next_connect_);
    return;
  }
  // On a short link, requests that come while others are out go together when the next reply is
  // read, which saves system calls on both ends. On a long one that wait would cost too much.
  // Nobody waits for a quorum's frozen node, so what it is to find on waking must leave at once.
  const bool wait_for_company = !sent_.empty() && round_trip_ < short_round_trip && !login_.verify;
  sent_.push_back({std::move(handler), now, patience});
  stream_.write(command.bytes());
  // A full batch goes at once, and the server works on it while the next one gathers.
  if (++unwritten_ >= std::max(smallest_batch, sent_.size() / 4)) {
    unwritten_ = 0;
    loop_.defer([this] { flush(); });
  } else if (!wait_for_company) {
    flush_soon();
  }
}

void Connection::flush_soon() {
  if (std::exchange(will_flush_, true)) return;
  loop_.defer_write([this] {
    will_flush_ = false;
    flush();
  });
}

void Connection::flush() {
  unwritten_ = 0;
  stream_.flush();
}

void Connection::connect() {
  next_connect_ = loop_.now() + reconnect_spacing;
  state_ = State::looking_up;
  auto numeric = resolve(endpoint_, false);
  auto* addresses = std::get_if<std::vector<Address>>(&numeric);
  if (addresses != nullptr && !login_.fetch_credentials) {
    return greet(std::move(*addresses), login_.credentials);
  }
  // One at a time, so that a resolver that hangs doesn't pile up threads.
  if (!lookup_running_) look_up();
}

void Connection::look_up() {
  const auto result = std::make_shared<Lookup>();
  lookup_running_ = loop_.offload(
      [result, endpoint = endpoint_, fetch = login_.fetch_credentials] {
        *result = look_up_blocking(endpoint, fetch);
      },
      [this, result] {
        lookup_running_ = false;
        if (state_ != State::looking_up) return;
        if (const Fault* fault = std::get_if<Fault>(&result->addresses)) return drop(*fault);
        greet(std::get<0>(std::move(result->addresses)),
              result->credentials ? result->credentials : login_.credentials);
      });
  if (!lookup_running_) drop(outage("cannot start a thread to resolve the host name"));
}

void Connection::greet(std::vector<Address> addresses,
                       const std::optional<Credentials>& credentials) {
  state_ = State::greeting;
  greeting_ = {};
  reader_ = std::make_shared<ReplyReader>();
  stream_.open(addresses.front(), login_.tls ? login_.tls->connect(endpoint_.host) : nullptr);
  if (state_ != State::greeting) return;

  if (credentials && !credentials->username.empty()) {
    greet_step({"AUTH", credentials->username, credentials->password}, read_auth);
  } else if (credentials && !credentials->password.empty()) {
    greet_step({"AUTH", credentials->password}, read_auth);
  }
  greet_step({"HELLO", "2"}, [this](Reply reply) { return read_hello(reply); });
  if (login_.verify) {
    greet_step({"INFO"}, [this](Reply reply) {
      if (const auto fault = fault_in(reply)) return login_.verify(*fault);
      return login_.verify(parse_info(reply.text().value_or("")));
    });
    // A node that wakes after this client has gone can't ask for the text of a release.
    greet_step({"SCRIPT", "LOAD", scripts::release.source}, [](Reply) { return std::nullopt; });
  }
  if (login_.database != 0) greet_step({"SELECT", std::to_string(login_.database)}, fault_in);
  if (login_.ask_uptime)
    greet_step({"INFO", "server"}, [this](Reply reply) { return read_uptime(reply); });
  if (login_.ask_eviction) {
    greet_step({"INFO", "memory"}, [this](Reply reply) { return read_eviction(reply); });
  }
}

void Connection::greet_step(const Command& command,
                            std::function<std::optional<Fault>(Reply)> check) {
  stream_.write(command.bytes());
  const auto handler = [this, check = std::move(check)](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) return;
    if (const auto fault = check(*reply)) return drop(*fault);
    if (sent_.empty()) become_ready();
  };
  sent_.push_back({handler, loop_.now(), login_.timeout});
}

std::optional<Fault> Connection::read_hello(Reply reply) {
  if (const auto text = reply.error()) {
    // A proxy may not know HELLO, and nothing depends on it then.
    if (text->starts_with("NOAUTH")) {
      return Fault{Errc::denied, login_.to_sentinel
                                     ? "the sentinel needs a password: set sentinel_password"
                                     : "the server needs a password, as in redis://:password@host"};
    }
    if (text->starts_with("DENIED") || text->starts_with("ERR max number")) return fault_in(reply);
    return std::nullopt;
  }
  for (std::size_t index = 0; index < reply.size(); index += 2) {
    const auto name = reply[index].text();
    const auto value = reply[index + 1].text();
    if (name == "mode" && value == "cluster") greeting_.cluster = true;
    if (name == "mode" && value == "sentinel" && !login_.to_sentinel) {
      return Fault{Errc::invalid_argument, "this is a sentinel; use redis+sentinel://host/service"};
    }
    if (name == "role" && value != "master" && login_.primary_only) {
      return outage("the sentinels name a server that is not a primary yet");
    }
  }
  return std::nullopt;
}

std::optional<Fault> Connection::read_uptime(Reply reply) {
  if (auto fault = fault_in(reply)) {
    fault->cause = "restart_grace needs INFO, but " + fault->cause;
    return fault;
  }
  const auto uptime = parse_number(parse_info(reply.text().value_or(""))["uptime_in_seconds"]);
  if (!uptime)
    return Fault{Errc::unsupported, "restart_grace needs an uptime, and INFO gives none"};
  // The server subtracts two whole seconds, so the truth may be almost one less.
  greeting_.started = loop_.now() - clamped(std::chrono::seconds{*uptime - 1});
  return std::nullopt;
}

std::optional<Fault> Connection::read_eviction(Reply reply) {
  Facts facts = parse_info(reply.text().value_or(""));
  if (facts["maxmemory"] != "0" && facts["maxmemory_policy"] != "noeviction") {
    greeting_.eviction_policy = facts["maxmemory_policy"];
  }
  return std::nullopt;
}

void Connection::become_ready() {
  state_ = State::ready;
  if (hooks_.on_ready) hooks_.on_ready();
  std::move(held_.begin(), held_.end(), std::back_inserter(sent_));
  held_.clear();
  stream_.write(std::exchange(held_bytes_, {}));
}

void Connection::on_bytes(std::string_view bytes) {
  // A handler may drop the connection, and with it the reader that owns the reply.
  const std::shared_ptr<ReplyReader> reader = reader_;
  const Time now = loop_.now();
  const Time oldest = sent_.empty() ? now : sent_.front().since;
  reader->feed(bytes);
  while (const auto reply = reader->next()) {
    if (hooks_.on_message && (*reply)[0].text() == "message") {
      hooks_.on_message((*reply)[2].text().value_or(""));
      continue;
    }
    last_progress_ = now;
    on_reply(*reply);
    if (reader != reader_) return;
  }
  if (!reader->problem().empty()) {
    return drop(
        {Errc::unavailable, "the reply is not from Redis, or is damaged: " + reader->problem()});
  }
  // The lowest seen, slowly forgotten: queueing makes a link look longer than it is.
  round_trip_ =
      std::min(now - oldest, round_trip_ + round_trip_ / 64 + std::chrono::microseconds{10});
  if (!sent_.empty()) return flush_soon();
  read_interest_.set(false);
  progress_timer_.cancel();
}

void Connection::on_reply(Reply reply) {
  if (sent_.empty()) return drop(fault_in(reply).value_or(unexpected_reply()));
  const Handler handler = std::move(sent_.front().handler);
  sent_.pop_front();
  handler(reply);
}

void Connection::on_failure(Fault fault) {
  if (state_ == State::greeting && stream_.connected() && !login_.tls) {
    fault.cause += "; if this port is for TLS, use rediss://";
  }
  drop(fault);
}

void Connection::check_progress() {
  Time limit = never;
  Duration patience{};
  for (const auto* requests : {&sent_, &held_}) {
    for (const Request& request : *requests) {
      const Time own = std::max(request.since, last_progress_) + request.patience;
      if (own < limit) std::tie(limit, patience) = std::pair{own, request.patience};
    }
  }
  if (limit > loop_.now()) return progress_timer_.set(limit);

  std::string cause = "no answer";
  if (state_ == State::looking_up) cause = "no address or credentials";
  if (state_ == State::greeting && !stream_.connected()) cause = "no connection";
  cause += " within " + in_millis(patience);
  if (state_ == State::greeting && stream_.connected() && login_.tls) {
    cause += "; is this port for TLS?";
  }
  drop(outage(cause));
}

void Connection::drop(const Fault& fault) {
  const bool was_ready = std::exchange(state_, State::closed) == State::ready;
  stream_.close();
  reader_.reset();
  held_bytes_ = {};
  read_interest_.set(false);
  progress_timer_.cancel();
  connect_timer_.cancel();
  const std::deque<Request> sent = std::exchange(sent_, {});
  const std::deque<Request> held = std::exchange(held_, {});
  if (hooks_.on_lost) hooks_.on_lost(was_ready);

  Result<Reply> result = fault;
  std::get<Fault>(result).may_have_run = true;
  for (const Request& request : sent) request.handler(result);
  std::get<Fault>(result).may_have_run = false;
  for (const Request& request : held) request.handler(result);
}

}  // namespace latchkey::detail::redis

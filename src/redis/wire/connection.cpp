// Connection: requests and replies. connection_setup.cpp gets it ready.

#include "redis/wire/connection.hpp"

#include <algorithm>
#include <utility>

#include "redis/wire/server_error.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr Millis short_round_trip{1};
constexpr std::size_t smallest_batch = 32;

}  // namespace

Connection::Connection(Loop& loop, Address address, const ConnectOptions& options, Hooks hooks)
    : loop_{loop}, address_{std::move(address)}, options_{options}, hooks_{std::move(hooks)} {}

void Connection::send(const Command& command, Handler handler, Batching batching) {
  if (state_ != State::ready) {
    return when_ready([this, command, handler = std::move(handler)](const Fault* fault) {
      fault != nullptr ? handler(*fault) : send(command, handler);
    });
  }
  const Time now = loop_.now();
  refresh_status(longest_status_age, now);
  // No batches go through a proxy. A server that didn't answer HELLO is taken for one.
  if (server_.mode == ServerInfo::Mode::unknown || !options_.batch_writes) batching = {};
  if (server_.mode != ServerInfo::Mode::cluster) batching.slot = 0;
  write(command, now, std::move(handler), batching);
}

// Nagle-style batching: on a short link, requests that come while others are out leave together
// when the next reply is read, which saves system calls on both ends. On a long link that wait
// would cost too much.
void Connection::write(const Command& command, Time now, Handler handler, Batching batching) {
  const bool hold_back =
      !idle() && round_trip_ < short_round_trip && options_.batch_writes && !loop_.nobody_reads();
  if (idle()) expect_progress(now);
  last_request_ = now;
  batcher_.add(command, std::move(handler), batching);
  // A full batch goes at once, and the server works on it while the next one gathers.
  ++unanswered_;
  if (++unwritten_ >= std::max(smallest_batch, unanswered_ / 2)) {
    unwritten_ = 0;
    ++early_flushes_;
    loop_.defer([this] {
      --early_flushes_;
      flush();
    });
  } else if (!hold_back) {
    flush_soon();
  }
}

void Connection::transmit(const Command& command, Handler handler, std::size_t requests) {
  sent_.push_back({std::move(handler), last_request_, requests});
  writer_.write(command, stream_);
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
  batcher_.flush();
  stream_.flush();
}

void Connection::on_bytes(std::string_view bytes) {
  // A handler may drop the connection, and with it the reader that owns the reply.
  const std::shared_ptr<ReplyReader> reader = reader_;
  const Time now = loop_.now();
  const Time oldest = sent_.empty() ? now : sent_.front().at;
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
  if (!idle()) return flush_soon();
  read_interest_.set(false);
  progress_timer_.cancel();
}

void Connection::on_reply(Reply reply) {
  if (sent_.empty()) return drop(fault_in(reply).value_or(unexpected_reply()));
  const Handler handler = std::move(sent_.front().handler);
  unanswered_ -= sent_.front().requests;
  sent_.pop_front();
  // The server has forgotten the login. The next connection logs in again.
  const auto error = state_ == State::ready ? reply.error() : std::nullopt;
  if (error && ServerError::parse(*error).kind == ServerError::Kind::no_login) {
    Fault fault = *fault_in(reply);
    fault.transient = true;
    drop(fault);
    return handler(fault);
  }
  handler(reply);
}

Duration Connection::delay() const {
  if (state_ == State::closed || (state_ == State::ready && sent_.empty())) return {};
  return loop_.now() - (state_ == State::ready ? sent_.front().at : busy_since_);
}

void Connection::expect_progress(Time now) {
  busy_since_ = last_progress_ = now;
  read_interest_.set(true);
  progress_timer_.set(now + progress_limit());
}

// Connecting gives up before the caller does, so that the caller hears why.
Duration Connection::progress_limit() const {
  return state_ == State::ready ? options_.timeout : options_.timeout - options_.timeout / 10;
}

void Connection::on_progress_timer() {
  const Time limit = last_progress_ + progress_limit();
  if (limit > loop_.now()) return progress_timer_.set(limit);

  const std::string within = " within " + in_millis(progress_limit());
  if (state_ == State::preparing) return drop(outage("no credentials or TLS files" + within));
  if (!stream_.connected()) return drop(outage("no connection" + within));
  // A plain port waits for the end of a TLS greeting, which it takes for a command.
  const bool maybe_plain = dialer_.secure() && !ever_answered_;
  drop(outage("no answer" + within + (maybe_plain ? "; is this port for TLS?" : "")));
}

void Connection::drop(const Fault& fault) {
  if (state_ != State::closed) close(ready() ? Loss::broken : Loss::not_opened, fault);
}

void Connection::move_to(Address address, const Fault& fault) {
  address_ = std::move(address);
  drop(fault);
  failing_ = ever_answered_ = false;
}

void Connection::close(Loss loss, const Fault& fault) {
  failing_ = loss != Loss::broken;
  state_ = State::closed;
  stream_.close();
  reader_.reset();
  read_interest_.set(false);
  progress_timer_.cancel();
  connect_timer_.cancel();
  const std::deque<Sent> sent = std::exchange(sent_, {});
  const std::vector<Handler> unsent = batcher_.reset();
  unanswered_ = 0;
  awaits_status_ = false;
  scripts_used_.clear();
  const auto waiting = std::exchange(waiting_, {});
  if (hooks_.on_lost) hooks_.on_lost(loss, fault);

  Result<Reply> result = fault;
  Fault& told = std::get<Fault>(result);
  told.may_have_run = true;
  for (const Sent& request : sent) request.handler(result);
  told.may_have_run = false;
  for (const Handler& handler : unsent) handler(result);
  for (const auto& then : waiting) then(&told);
}

}  // namespace latchkey::detail::redis

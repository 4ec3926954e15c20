#include "zookeeper/connection.hpp"

#include <algorithm>
#include <limits>

#include "net/buffer.hpp"

namespace latchkey::detail::zookeeper {
namespace {

/// Before 3.8.1, a server can leave a write unanswered until another request arrives
/// (ZOOKEEPER-4537). So a ping follows one that takes this long.
constexpr Millis ping_after{50};

bool awaits_commit(Op op) {
  return op == Op::multi || op == Op::create || op == Op::remove || op == Op::set_data ||
         op == Op::set_acl || op == Op::sync;
}

}  // namespace

void Connection::open(const Dialer& dialer, const Address& address, const Request& connect) {
  open_ = true;
  input_ = {};
  dialer.open(stream_, address);
  if (open_) write(connect, nullptr);
}

void Connection::write(const Request& request, Done<Reply> done) {
  last_xid_ = last_xid_ % std::numeric_limits<std::int32_t>::max() + 1;
  std::int32_t xid = last_xid_;
  if (request.op == Op::ping) xid = ping_xid;
  if (request.op == Op::auth) xid = auth_xid;
  pending_.push_back({request.op, xid, loop_.now(), std::move(done)});
  stream_.write(request.frame(xid));
  if (pending_.size() == 1) note_progress();
}

void Connection::on_bytes(std::string_view bytes) {
  input_.append(bytes);
  std::string_view rest = input_;
  while (open_) {
    const auto message = take_message(rest);
    if (const Fault* fault = std::get_if<Fault>(&message)) return on_failure(*fault);
    if (!std::get<0>(message)) break;
    on_message(*std::get<0>(message));
  }
  input_.erase(0, input_.size() - rest.size());
  shrink(input_);
}

void Connection::on_message(std::string_view message) {
  const Op op = pending_.empty() ? Op::ping : pending_.front().op;
  std::optional<Reply> reply = decode(op, message);
  if (reply && reply->xid == watch_xid && reply->ok()) return owner_.on_watch(reply->names.front());
  if (!reply || pending_.empty() || (op != Op::connect && reply->xid != pending_.front().xid)) {
    return close(unexpected_reply());
  }
  if (auto fault = owner_.on_reply(op, *reply, pending_.front().sent)) return close(*fault);
  if (!open_) return;
  const Done<Reply> done = std::move(pending_.front().done);
  pending_.pop_front();
  note_progress();
  if (done) done(std::move(*reply));
}

void Connection::note_progress() {
  read_interest_.set(!pending_.empty());
  if (pending_.empty()) return silence_.cancel();
  silent_since_ = loop_.now();
  const bool is_write = awaits_commit(pending_.front().op);
  const Duration limit = owner_.silence_limit().length;
  silence_.set(silent_since_ + std::min(limit, is_write ? ping_after : forever));
}

void Connection::on_silence() {
  const auto [limit, origin] = owner_.silence_limit();
  if (loop_.now() >= silent_since_ + limit) {
    return close(
        outage("no answer within " + in_millis(limit).append(", which is ").append(origin)));
  }
  silence_.set(silent_since_ + limit);
  if (!awaits_commit(pending_.front().op)) return;
  write(requests::ping(), nullptr);
  flush();
}

void Connection::on_failure(Fault fault) {
  if (stream_.connected() && !pending_.empty() && pending_.front().op == Op::connect) {
    fault.cause +=
        "; check that it has a quorum, that this host is within its maxClientCnxns, that the "
        "scheme suits the port (zks:// with TLS, zk:// without), and that it accepts the client's "
        "certificate if it asks for one";
  }
  close(std::move(fault));
}

void Connection::close(Fault fault) {
  open_ = false;
  stream_.close();
  std::deque<Pending> unanswered = std::exchange(pending_, {});
  note_progress();
  owner_.on_closed(fault);
  fault.may_have_run = true;
  loop_.defer([unanswered = std::move(unanswered), fault = std::move(fault)] {
    for (const Pending& each : unanswered) {
      if (each.done) each.done(fault);
    }
  });
}

}  // namespace latchkey::detail::zookeeper

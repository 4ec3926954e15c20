#include "etcd/http_connection.hpp"

namespace latchkey::detail::etcd {

void HttpConnection::send(std::string_view request, Time deadline, Done<Response> done,
                          OnLine on_line) {
  if (closed()) answered_at_ = {};
  state_ = State::busy;
  std::exchange(parser_, {});  // An assignment would keep the last body's memory.
  done_ = std::move(done);
  on_line_ = std::move(on_line);
  sent_at_ = loop_.now();
  time_limit_ = deadline - sent_at_;
  deadline_.set(deadline);
  read_interest_.set(true);
  if (!established()) return connect(request);
  stream_.write(request);
  stream_.flush();
}

void HttpConnection::connect(std::string_view request) {
  // etcd's login is a request of its own, which Gateway makes.
  dialer_.prepare(tls_, nullptr, [this, request = std::string{request}](const auto& result) {
    if (const Fault* fault = std::get_if<Fault>(&result)) return fail(*fault);
    dialer_.open(stream_, address_);
    stream_.write(request);
  });
}

void HttpConnection::on_bytes(std::string_view bytes) {
  if (!busy()) return close();
  if (auto fault = parser_.feed(bytes)) return fail(std::move(*fault));
  if (on_line_) deliver_lines();
  if (busy() && parser_.complete()) finish();
}

void HttpConnection::deliver_lines() {
  const OnLine on_line = on_line_;  // A copy, since it may close the connection.
  while (busy()) {
    const auto line = parser_.take_body_line();
    if (!line) return;
    deadline_.cancel();
    on_line(*line);
  }
}

void HttpConnection::finish() {
  const Done<Response> done = std::exchange(done_, nullptr);
  on_line_ = nullptr;
  answered_at_ = loop_.now();
  state_ = State::idle;
  deadline_.cancel();
  read_interest_.set(false);
  Response response{parser_.status(), parser_.body()};
  if (!parser_.reusable()) close();
  done(std::move(response));
}

void HttpConnection::on_failure(Fault fault) {
  if (busy() && parser_.ends_at_close()) return finish();
  // A lasting fault is a failed TLS handshake, so the server has not read the request.
  fault.may_have_run = stream_.connected() && fault.transient;
  if (fault.may_have_run && !established() && !parser_.started()) {
    fault.cause += tls_ == nullptr ? "; for a server with TLS, use etcds://"
                                   : "; for a server without TLS, use etcd://, and for one with "
                                     "--listen-client-http-urls, the port given there";
  }
  fail(std::move(fault));
}

void HttpConnection::on_deadline() {
  fail(outage("no answer within " + in_millis(time_limit_), stream_.connected()));
}

void HttpConnection::fail(Fault fault) {
  if (busy()) {
    loop_.defer([done = std::move(done_), fault = std::move(fault)] { done(fault); });
  }
  close();
}

void HttpConnection::close() {
  state_ = State::closed;
  dialer_.cancel();
  stream_.close();
  done_ = nullptr;
  on_line_ = nullptr;
  deadline_.cancel();
  read_interest_.set(false);
}

}  // namespace latchkey::detail::etcd

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "etcd/http_parser.hpp"
#include "net/dialer.hpp"

namespace latchkey::detail::etcd {

/// One HTTP/1.1 connection, which carries one request at a time and sends it at most once.
/// Callbacks come later and from the loop. They may use the connection, but not destroy it.
///
/// | State | Event | Next |
/// |---|---|---|
/// | idle | `send`, which also connects the first time | busy |
/// | busy | The response is complete | idle, or closed if the server asks for that |
/// | any | A fault, the deadline, `fail` or `close` | closed |
class HttpConnection final : private Stream::Owner {
 public:
  struct Response {
    int status = 0;
    std::string body;
  };
  using OnLine = std::function<void(std::string_view)>;

  /// `tls` is null for plain TCP.
  HttpConnection(Loop& loop, Address address, TlsSource* tls)
      : loop_{loop}, address_{std::move(address)}, tls_{tls} {}

  /// Only when idle, or from the `done` of a response: if the server closed the connection after
  /// that one, this connects again. `request` is the whole HTTP message. With `on_line`, the body
  /// is given line by line as it arrives, and the deadline is for the first line.
  void send(std::string_view request, Time deadline, Done<Response> done, OnLine on_line = {});
  /// Closes it, and fails the request that is under way.
  void fail(Fault fault);
  /// Closes it, and drops the callbacks of the request that is under way.
  void close();

  [[nodiscard]] bool idle() const { return state_ == State::idle; }
  [[nodiscard]] bool busy() const { return state_ == State::busy; }
  [[nodiscard]] bool closed() const { return state_ == State::closed; }
  /// Whether it has ever carried a whole response.
  [[nodiscard]] bool established() const { return answered_at_ != Time{}; }
  /// When the latest request was sent, and when the latest response ended.
  [[nodiscard]] Time sent_at() const { return sent_at_; }
  [[nodiscard]] Time answered_at() const { return answered_at_; }

 private:
  enum class State { idle, busy, closed };

  void connect(std::string_view request);
  void on_bytes(std::string_view bytes) override;
  void on_failure(Fault fault) override;
  void on_deadline();
  void deliver_lines();
  void finish();

  Loop& loop_;
  const Address address_;
  TlsSource* const tls_;
  Dialer dialer_;
  Stream stream_{loop_, *this};
  State state_ = State::idle;
  HttpParser parser_;
  Done<Response> done_;
  OnLine on_line_;
  Time sent_at_{};
  Time answered_at_{};
  Duration time_limit_{};
  Timer deadline_{loop_, [this] { on_deadline(); }};
  ReadInterest read_interest_{loop_};
};

}  // namespace latchkey::detail::etcd

#pragma once

#include <curl/curl.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/fault.hpp>
#include <latchkey/options.hpp>

#include "runtime/loop.hpp"

namespace latchkey::detail::etcd {

/// HTTP POSTs over connections that stay open, on libcurl's multi interface, driven by the Loop.
/// A request is sent at most once. Callbacks come later and from the loop, and may call back in.
class Http {
 public:
  using Id = std::uint64_t;

  struct Response {
    long status = 0;
    std::string body;
  };

  struct Post {
    std::string url;
    std::string address;  ///< Numeric, with the port: where to connect, whatever the URL's host.
    std::string token;    ///< For the Authorization header; empty: none.
    std::string body;
    Duration patience{};  ///< For the whole response; with `on_line`, for its first line.
    Done<Response> done;
    std::function<void(std::string_view)> on_line = {};  ///< Takes the body as a stream of lines.
  };

  /// Sets libcurl up for the process. Throws `unsupported` if it lacks what is needed.
  static void prepare(bool tls);

  Http(Loop& loop, std::optional<TlsOptions> tls);
  Http(const Http&) = delete;
  Http& operator=(const Http&) = delete;
  ~Http();

  /// Never 0.
  Id post(Post post);
  /// Closes the request's connection. None of its callbacks runs after this.
  void cancel(Id id);

 private:
  struct Transfer;
  struct Callbacks;
  using Handle = std::unique_ptr<CURL, void (*)(CURL*)>;

  Handle take_handle();
  bool start(Transfer& transfer);
  void drive(int socket, int events);
  void deliver_lines(Id id);
  void finish(Id id, Result<Response> result);
  std::unique_ptr<Transfer> detach(Id id);
  void on_deadline();
  void plan();

  Loop& loop_;
  const std::optional<TlsOptions> tls_;
  CURLM* multi_ = nullptr;
  std::vector<Handle> spare_handles_;
  std::map<Id, std::unique_ptr<Transfer>> transfers_;
  std::vector<Id> streams_with_input_;
  Id last_id_ = 0;

  struct Socket {
    Socket(Loop& loop, std::function<void(int)> action) : watch{loop, std::move(action)} {}
    Watch watch;
    bool open = false;
    bool in_use = false;
  };
  /// By descriptor. Never erased, since libcurl closes a socket from within its watch's action.
  std::map<int, Socket> sockets_;

  Timer curl_timer_{loop_, [this] { drive(CURL_SOCKET_TIMEOUT, 0); }};
  Timer deadline_timer_{loop_, [this] { on_deadline(); }};
  ReadInterest read_interest_{loop_};
};

}  // namespace latchkey::detail::etcd

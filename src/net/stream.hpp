#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "loop/loop.hpp"
#include "net/address.hpp"
#include "net/tls.hpp"

namespace latchkey::detail {

/// Bytes to and from a server, over TLS if asked. It never blocks or raises SIGPIPE, and its socket
/// is close-on-exec from the start; hiredis' own connections promise none of the three.
///
/// It may be destroyed in the loop, but not from one of its own callbacks.
class Stream {
 public:
  class Owner {
   public:
    /// `bytes` is never empty.
    virtual void on_bytes(std::string_view bytes) = 0;
    /// The owner is to close the stream.
    virtual void on_failure(Fault fault) = 0;

   protected:
    ~Owner() = default;
  };

  Stream(Loop& loop, Owner& owner) : loop_{loop}, owner_{owner} {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { close(); }

  /// Sets no time limit. `tls` may be null. `on_failure` may be called at once.
  void open(const Address& address, std::unique_ptr<TlsSession> tls);
  void close();

  /// Only queues: `flush` sends.
  void write(std::string_view bytes) { (tls_ ? plain_out_ : out_).append(bytes); }
  void flush();

  [[nodiscard]] bool connected() const { return connected_; }

 private:
  struct Socket;

  void on_ready(int events);
  void read();
  void deliver(std::string_view bytes);

  Loop& loop_;
  Owner& owner_;
  std::shared_ptr<Socket> socket_;
  Watch watch_{loop_, [this](int events) { on_ready(events); }};
  bool connected_ = false;
  std::unique_ptr<TlsSession> tls_;
  std::string plain_out_;
  std::string out_;
};

}  // namespace latchkey::detail

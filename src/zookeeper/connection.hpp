#pragma once

#include <deque>
#include <string>

#include "net/dialer.hpp"
#include "zookeeper/reply.hpp"

namespace latchkey::detail::zookeeper {

/// How long a server may leave all requests unanswered.
struct SilenceLimit {
  Duration length;
  std::string_view origin;  ///< The setting that it comes from, for the message.
};

/// Pipelined requests to one server, which answers them in order. It can be opened again once it
/// has closed, but not from one of its callbacks.
class Connection final : private Stream::Owner {
 public:
  class Owner {
   public:
    /// Before the request's own callback. A fault closes the connection instead.
    virtual std::optional<Fault> on_reply(Op op, const Reply& reply, Time sent) = 0;
    virtual void on_watch(const std::string& path) = 0;
    /// The requests that had no reply get the fault afterwards.
    virtual void on_closed(const Fault& fault) = 0;
    [[nodiscard]] virtual SilenceLimit silence_limit() const = 0;

   protected:
    ~Owner() = default;
  };

  Connection(Loop& loop, Owner& owner) : loop_{loop}, owner_{owner} {}

  /// `dialer` has been prepared. The reply to `connect` goes only to the owner.
  void open(const Dialer& dialer, const Address& address, const Request& connect);
  /// Only queues: `flush` sends. `done` may be empty.
  void write(const Request& request, Done<Reply> done);
  void flush() { stream_.flush(); }
  void close(Fault fault);

 private:
  struct Pending {
    Op op;
    std::int32_t xid;
    Time sent;
    Done<Reply> done;
  };

  void on_bytes(std::string_view bytes) override;
  void on_failure(Fault fault) override;
  void on_message(std::string_view message);
  void note_progress();
  void on_silence();

  Loop& loop_;
  Owner& owner_;
  Stream stream_{loop_, *this};
  bool open_ = false;
  std::string input_;
  std::deque<Pending> pending_;
  // It goes on rising on the next connection: a server matches commits to requests by it.
  std::int32_t last_xid_ = 0;
  Time silent_since_{};
  Timer silence_{loop_, [this] { on_silence(); }};
  ReadInterest read_interest_{loop_};
};

}  // namespace latchkey::detail::zookeeper

#pragma once

#include <vector>

#include "redis/wire/connection.hpp"

namespace latchkey::detail::redis {

/// A connection that can also have its writes confirmed by replicas, with one WAIT at a time.
class DataConnection final : public Connection {
 public:
  DataConnection(Loop& loop, Address address, const ConnectOptions& options, Hooks hooks)
      : Connection{loop, std::move(address), options, std::move(hooks)},
        clock_{loop},
        longest_wait_{options.timeout / 2} {}

  /// Says how many replicas have every write that this connection has had a reply to, as soon as
  /// that is `replicas`, or else at the deadline. WAIT knows only its own connection, so call this
  /// from that reply's handler. Fails with `not_replicated` if the server forbids WAIT.
  void confirm(int replicas, Time deadline, Done<int> done);
  /// For a while, no WAIT blocks the connection for longer than this, or than the first one does.
  void limit_waits(Duration longest);

 private:
  struct Write {
    int replicas;
    Time deadline;
    Done<int> done;
  };

  void send_wait();
  void on_wait(const Result<Reply>& result);

  // A WAIT starts short, so that the requests behind it move on. But each also covers the newest
  // write, so it has to grow to the replicas' lag, or steady traffic would never be confirmed.
  static constexpr Duration first_wait = Millis{50};

  const Scheduler& clock_;
  const Duration longest_wait_;
  Duration next_wait_ = first_wait;
  Duration wait_limit_{};
  Time wait_limit_until_{};
  bool waiting_for_replicas_ = false;
  std::vector<Write> covered_;  // By the WAIT in flight.
  std::vector<Write> uncovered_;
};

}  // namespace latchkey::detail::redis

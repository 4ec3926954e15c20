#pragma once

#include <poll.h>

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "support/fault_proxy.hpp"
#include "support/proxy_pipe.hpp"

namespace support {

struct FaultProxy::RuleState {
  std::string text;
  Fault fault = Fault::drop_request;
  bool fired = false;
  bool released = false;
};

/// The inside of FaultProxy. Everything is guarded by `mutex`. Only the proxy's thread closes
/// descriptors, because it polls them without the mutex.
struct FaultProxy::State {
  using Clock = detail::Pipe::Clock;

  struct Link {
    Fd client;
    Fd server;
    detail::Pipe requests = {};
    detail::Pipe replies = {};
    /// The first and the latest bytes from the client.
    std::string head = {};
    std::string tail = {};
    /// The rule that has caught this connection, until it is released.
    std::shared_ptr<RuleState> rule = {};
    bool swallowed = false;
    bool closed = false;

    void close(Close how);
  };

  explicit State(int target);
  ~State();
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  /// Locks the state for a change, and makes the thread look at it afterwards.
  std::unique_lock<std::mutex> change();

  void run();
  /// Moves the link's bytes, lists what to poll it for, and says when it next needs attention.
  Clock::time_point advance(Link& link, std::vector<pollfd>& polled) const;
  void read_request(Link& link);
  void read_reply(Link& link);
  void apply_rules(Link& link, const std::string& bytes);

  const Port port;
  const Fd wake_up;
  std::mutex mutex;
  std::shared_ptr<Fd> listener;
  std::list<Link> links;
  std::vector<std::shared_ptr<RuleState>> armed;
  int target_port;
  std::chrono::microseconds delay{};
  bool holding_requests = false;
  bool holding_replies = false;
  bool swallowing = false;
  bool stopping = false;
  std::size_t accepted = 0;
  std::size_t request_bytes = 0;
  std::thread thread;
};

namespace detail {
bool contains_ignoring_case(std::string_view bytes, std::string_view text);
}  // namespace detail

}  // namespace support

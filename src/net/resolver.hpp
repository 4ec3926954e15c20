#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "loop/blocking_call.hpp"
#include "net/address.hpp"

namespace latchkey::detail {

/// The addresses of a list of hosts. A name whose lookup fails or hangs keeps those that it had,
/// so trouble with DNS costs a running client nothing.
class Resolver {
 public:
  /// `on_result` is called from the loop after each lookup.
  Resolver(Loop& loop, const std::vector<Endpoint>& endpoints, std::function<void()> on_result);

  /// Looks up every name, except those whose last lookup is still running.
  void start();
  /// Whether a lookup from the last `start` is still running.
  [[nodiscard]] bool busy() const;
  /// Whether no lookup at all is running.
  [[nodiscard]] bool at_rest() const;
  /// In the order of the hosts, each address once.
  [[nodiscard]] std::vector<Address> addresses() const;
  /// Why a name has no address, if a lookup has said so.
  [[nodiscard]] std::optional<Fault> fault() const;

 private:
  struct Host {
    std::vector<Address> addresses;
    std::optional<BlockingCall<std::vector<Address>>> lookup;  ///< None for a numeric host.
    std::optional<Fault> fault;
    bool awaited = false;
  };

  std::function<void()> on_result_;
  std::deque<Host> hosts_;
};

}  // namespace latchkey::detail

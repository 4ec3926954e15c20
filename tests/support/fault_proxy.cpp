#include "support/fault_proxy.hpp"

#include <algorithm>

#include "support/proxy_state.hpp"
#include "support/wait.hpp"

namespace support {

bool FaultProxy::Rule::fired() const {
  const std::lock_guard lock{proxy_->mutex};
  return rule_->fired;
}

void FaultProxy::Rule::wait() const {
  wait_until("a request that contains '" + rule_->text + "'", [&] { return fired(); });
}

void FaultProxy::Rule::release() const {
  const auto lock = proxy_->change();
  rule_->released = true;
}

FaultProxy::FaultProxy(int target_port) : state_{std::make_unique<State>(target_port)} {}

FaultProxy::~FaultProxy() = default;

int FaultProxy::port() const {
  return state_->port.number();
}

std::string FaultProxy::address() const {
  return state_->port.address();
}

FaultProxy::Rule FaultProxy::on_next(std::string text, Fault fault) {
  const auto lock = state_->change();
  state_->armed.push_back(
      std::make_shared<RuleState>(RuleState{.text = std::move(text), .fault = fault}));
  return {*state_, state_->armed.back()};
}

void FaultProxy::delay(std::chrono::microseconds each_way) {
  const auto lock = state_->change();
  state_->delay = each_way;
}

void FaultProxy::hold(Direction direction) {
  const auto lock = state_->change();
  if (direction != Direction::replies) state_->holding_requests = true;
  if (direction != Direction::requests) state_->holding_replies = true;
}

void FaultProxy::swallow() {
  const auto lock = state_->change();
  state_->swallowing = true;
}

void FaultProxy::refuse() {
  const auto lock = state_->change();
  if (state_->listener) hang_up(*state_->listener);
  state_->listener.reset();
}

void FaultProxy::restore() {
  const auto lock = state_->change();
  state_->holding_requests = state_->holding_replies = state_->swallowing = false;
  if (!state_->listener) state_->listener = std::make_shared<Fd>(state_->port.listen());
  for (auto& link : state_->links) {
    if (link.swallowed) link.close(Close::reset);
  }
}

void FaultProxy::retarget(int target_port) {
  const auto lock = state_->change();
  state_->target_port = target_port;
}

std::size_t FaultProxy::cut(Close how) {
  return cut_containing("", how);
}

std::size_t FaultProxy::cut_containing(const std::string& text, Close how) {
  const auto lock = state_->change();
  std::size_t count = 0;
  for (auto& link : state_->links) {
    if (link.closed || !detail::contains_ignoring_case(link.head, text)) continue;
    link.close(how);
    ++count;
  }
  return count;
}

std::size_t FaultProxy::accepted() const {
  const std::lock_guard lock{state_->mutex};
  return state_->accepted;
}

std::size_t FaultProxy::open_connections() const {
  const std::lock_guard lock{state_->mutex};
  return static_cast<std::size_t>(
      std::count_if(state_->links.begin(), state_->links.end(),
                    [](const auto& link) { return !link.closed && !link.requests.ended(); }));
}

std::size_t FaultProxy::request_bytes() const {
  const std::lock_guard lock{state_->mutex};
  return state_->request_bytes;
}

std::size_t FaultProxy::pending_bytes() const {
  const std::lock_guard lock{state_->mutex};
  std::size_t total = 0;
  for (const auto& link : state_->links) {
    if (!link.closed) total += link.requests.size() + link.replies.size();
  }
  return total;
}

}  // namespace support

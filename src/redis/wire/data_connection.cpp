#include "redis/wire/data_connection.hpp"

#include <algorithm>

#include "redis/wire/server_error.hpp"

namespace latchkey::detail::redis {

void DataConnection::confirm(int replicas, Time deadline, Done<int> done) {
  uncovered_.push_back({replicas, deadline, std::move(done)});
  if (!waiting_for_replicas_) send_wait();
}

void DataConnection::limit_waits(Duration longest) {
  const Time now = clock_.now();
  longest = std::max(longest, first_wait);
  if (now < wait_limit_until_ && longest > wait_limit_) return;
  wait_limit_ = longest;
  wait_limit_until_ = now + 16 * longest;
}

void DataConnection::send_wait() {
  waiting_for_replicas_ = true;
  covered_ = std::exchange(uncovered_, {});
  const Time now = clock_.now();
  Time until = now + (now < wait_limit_until_ ? std::min(next_wait_, wait_limit_) : next_wait_);
  int replicas = 0;
  for (const Write& write : covered_) {
    until = std::min(until, write.deadline);
    replicas = std::max(replicas, write.replicas);
  }
  const Millis length = std::max(std::chrono::ceil<Millis>(until - now), Millis{1});
  send({"WAIT", std::to_string(replicas), std::to_string(length.count())},
       [this](const Result<Reply>& result) { on_wait(result); });
}

void DataConnection::on_wait(const Result<Reply>& result) {
  std::vector<Write> writes = std::exchange(covered_, {});
  const Reply* reply = std::get_if<Reply>(&result);
  const auto count = reply != nullptr ? reply->integer() : std::nullopt;

  if (!count) {
    // The connection may be gone, and a WAIT on a new one would succeed at once: fail them all.
    Fault fault =
        reply == nullptr ? std::get<Fault>(result) : fault_in(*reply).value_or(unexpected_reply());
    if (reply != nullptr && reply->error() && ServerError::parse(*reply->error()).forbidden()) {
      fault = {Errc::not_replicated, "confirmation by replicas needs WAIT, but " + fault.cause};
    }
    fault.may_have_run = true;
    std::move(uncovered_.begin(), uncovered_.end(), std::back_inserter(writes));
    uncovered_.clear();
    waiting_for_replicas_ = false;
    for (const Write& write : writes) write.done(fault);
    return;
  }

  const Time now = clock_.now();
  bool lagging = false;
  for (Write& write : writes) {
    lagging = lagging || *count < write.replicas;
    if (*count < write.replicas && now < write.deadline) {
      uncovered_.push_back(std::move(write));
    } else {
      write.done(static_cast<int>(std::clamp<std::int64_t>(*count, 0, write.replicas)));
    }
  }
  waiting_for_replicas_ = false;
  next_wait_ =
      lagging && !uncovered_.empty() ? std::min(2 * next_wait_, longest_wait_) : first_wait;
  if (!uncovered_.empty()) send_wait();
}

}  // namespace latchkey::detail::redis

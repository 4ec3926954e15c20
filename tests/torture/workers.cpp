#include "torture/workers.hpp"

#include <algorithm>
#include <csignal>
#include <mutex>
#include <stdexcept>
#include <utility>

namespace torture {
namespace {

using Order = SharedState::Order;

/// Acquisitions beyond those awaited that still go at full speed, so that a fault begins under
/// load.
constexpr std::size_t kExtraAcquisitions = 100;

std::runtime_error death_of(support::Process& worker) {
  return std::runtime_error("a worker ended with status " + std::to_string(worker.wait()) + ":\n" +
                            worker.err());
}

}  // namespace

Workers::Workers(const Workload& workload, Routes routes, std::uint64_t seed)
    : routes_{std::move(routes)}, random_{seed} {
  shared_->workload = workload;
  for (std::size_t worker = 0; worker < kWorkers; ++worker) processes_.push_back(start(worker));
}

support::Process Workers::start(std::size_t worker) {
  std::vector<std::string> argv{TORTURE_WORKER, dir_.path(), std::to_string(worker),
                                std::to_string(random_.seed())};
  argv.insert(argv.end(), routes_.at(worker).begin(), routes_.at(worker).end());
  return support::Process{argv};
}

std::size_t Workers::park(std::size_t worker) {
  SharedState::Worker& state = shared_->workers.at(worker);
  state.parking = SharedState::Parking::wanted;
  wait_until("worker " + std::to_string(worker) + " to get a lock",
             [&] { return state.parking == SharedState::Parking::parked; });
  return state.parked_name;
}

void Workers::unpark(std::size_t worker) {
  shared_->workers.at(worker).parking = SharedState::Parking::none;
}

void Workers::hold(const LongLeases& leases) {
  orders_ = std::span{shared_->orders}.first(leases.size());
  for (std::size_t i = 0; i < leases.size(); ++i) {
    Order& order = shared_->orders.at(i);
    order.lease = leases[i];
    order.to_release = order.lost = false;
    order.state = Order::State::placed;
  }
  for (const Order& order : orders_) {
    wait_until("a long lease on " + lock_name(order.lease.name),
               [&] { return order.state >= Order::State::held; });
  }
}

bool Workers::has_long_lease(std::size_t worker) const {
  return std::any_of(orders_.begin(), orders_.end(),
                     [&](const Order& order) { return order.lease.worker == worker; });
}

void Workers::wait_for_rivals() {
  const Time since = now();
  for (const Order& order : orders_) {
    wait_until("a rival for " + lock_name(order.lease.name), [&] {
      return order.state == Order::State::refused || order.rival_asked.load() >= since;
    });
  }
}

void Workers::break_long_leases() {
  for (Order& order : orders_) order.to_break = true;
  for (const Order& order : orders_) {
    wait_until("the holder of " + lock_name(order.lease.name) + " to hear of the break",
               [&] { return !order.to_break && order.lost; });
  }
}

void Workers::wait_for_losses() {
  for (const Order& order : orders_) {
    wait_until("the holder of " + lock_name(order.lease.name) + " to hear of its loss",
               [&] { return order.lost.load(); });
  }
}

void Workers::release_long_leases() {
  for (Order& order : orders_) order.to_release = true;
  for (const Order& order : std::exchange(orders_, {})) {
    wait_until("a long lease to be released", [&] { return order.state == Order::State::none; });
  }
}

void Workers::pause(std::size_t worker) {
  const std::lock_guard no_transaction{database_};
  processes_.at(worker).pause();
}

void Workers::resume(std::size_t worker) {
  processes_.at(worker).resume();
}

void Workers::replace(std::size_t worker) {
  support::Process& old = processes_.at(worker);
  old.kill();
  if (old.wait() != 128 + SIGKILL) throw death_of(old);
  old = start(worker);
}

void Workers::wait_for_acquisitions(std::size_t total) {
  shared_->wanted = total + kExtraAcquisitions;
  while (acquisitions() < total) {
    const std::size_t step = std::min(total, acquisitions() + 20);
    wait_until("locks to be granted", [&] { return acquisitions() >= step; });
  }
}

void Workers::wait_for_write(std::size_t name) {
  const std::int64_t before = database_.row(name).writes;
  wait_until("a write under " + lock_name(name),
             [&] { return database_.row(name).writes > before; });
}

void Workers::wait_for_grant(std::size_t worker) {
  const Time since = now();
  wait_until("a grant to worker " + std::to_string(worker),
             [&] { return shared_->workers.at(worker).last_asked.load() >= since; });
}

void Workers::wait_for_recovery(Time time) {
  shared_->faults_ended = time;
  std::vector<const std::atomic<Time>*> pending;
  for (const SharedState::Worker& state : shared_->workers) pending.push_back(&state.last_asked);
  for (std::size_t name = 0; name < shared_->workload.names(); ++name) {
    pending.push_back(&shared_->name_asked.at(name));
  }
  for (const Kind kind : shared_->workload.kinds()) {
    pending.push_back(&shared_->kind_asked.at(static_cast<std::size_t>(kind)));
  }
  eventually([&] {
    std::erase_if(pending, [&](const std::atomic<Time>* asked) { return asked->load() >= time; });
    return pending.empty();
  });
}

void Workers::stop_locking() {
  shared_->phase = SharedState::Phase::idle;
  for (const SharedState::Worker& state : shared_->workers) {
    wait_until("the workers to stop locking", [&] { return state.idle.load(); });
  }
}

void Workers::finish(History& history) {
  shared_->phase = SharedState::Phase::exit;
  for (support::Process& worker : processes_) {
    if (worker.wait() != 0) throw death_of(worker);
  }
  history.holds = Journal{dir_.path()}.read();
  for (std::size_t name = 0; name < shared_->workload.counters; ++name) {
    history.rows.push_back(database_.row(name));
  }
}

bool Workers::eventually(const std::function<bool()>& condition) {
  return support::eventually([&] {
    for (support::Process& worker : processes_) {
      if (!worker.running()) throw death_of(worker);
    }
    return condition();
  });
}

void Workers::wait_until(const std::string& what, const std::function<bool()>& condition) {
  if (!eventually(condition)) throw std::runtime_error("gave up waiting for " + what);
}

}  // namespace torture

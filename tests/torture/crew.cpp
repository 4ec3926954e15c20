#include "torture/crew.hpp"

#include <algorithm>
#include <csignal>
#include <mutex>
#include <stdexcept>

namespace torture {
namespace {

/// Acquisitions beyond those awaited that still go at full speed, so that a fault begins under
/// load.
constexpr std::size_t kLead = 100;

std::runtime_error death_of(support::Process& worker) {
  return std::runtime_error("a worker ended with status " + std::to_string(worker.wait()) + ":\n" +
                            worker.err());
}

}  // namespace

Crew::Crew(const Workload& workload, Routes routes, std::uint64_t seed, ReleasedWorkers released)
    : routes_{std::move(routes)}, released_{std::move(released)}, dice_{seed} {
  board_->workload = workload;
  for (std::size_t worker = 0; worker < kWorkers; ++worker) workers_.push_back(start(worker));
}

support::Process Crew::start(std::size_t worker) {
  std::vector<std::string> argv{is_released(worker) ? released_.program : TORTURE_WORKER,
                                dir_.path(), std::to_string(worker), std::to_string(dice_.seed())};
  argv.insert(argv.end(), routes_.at(worker).begin(), routes_.at(worker).end());
  return support::Process{argv};
}

std::size_t Crew::park(std::size_t worker) {
  Board::Seat& seat = board_->seats.at(worker);
  seat.parking = Board::Parking::wanted;
  wait_until_parked(worker);
  return seat.parked_name;
}

void Crew::park(std::size_t worker, const LongLease& lease) {
  Board::Seat& seat = board_->seats.at(worker);
  seat.long_lease = lease;
  seat.parking = Board::Parking::wanted_with_long_lease;
  wait_until_parked(worker);
}

void Crew::wait_until_parked(std::size_t worker) {
  wait_until("worker " + std::to_string(worker) + " to get a lock",
             [&] { return board_->seats.at(worker).parking == Board::Parking::parked; });
}

void Crew::unpark(std::size_t worker) {
  board_->seats.at(worker).parking = Board::Parking::none;
}

void Crew::pause(std::size_t worker) {
  const std::lock_guard no_transaction{database_};
  workers_.at(worker).pause();
}

void Crew::resume(std::size_t worker) {
  workers_.at(worker).resume();
}

void Crew::replace(std::size_t worker) {
  support::Process& old = workers_.at(worker);
  old.kill();
  if (old.wait() != 128 + SIGKILL) throw death_of(old);
  old = start(worker);
}

void Crew::wait_for_acquisitions(std::size_t total) {
  board_->wanted = total + kLead;
  while (acquisitions() < total) {
    const std::size_t step = std::min(total, acquisitions() + 20);
    wait_until("locks to be granted", [&] { return acquisitions() >= step; });
  }
}

void Crew::wait_for_write(std::size_t name) {
  const std::int64_t before = database_.row(name).writes;
  wait_until("a write under " + lock_name(name),
             [&] { return database_.row(name).writes > before; });
}

void Crew::wait_for_grant(std::size_t worker) {
  const Time since = now();
  wait_until("a grant to worker " + std::to_string(worker),
             [&] { return board_->seats.at(worker).last_asked.load() >= since; });
}

void Crew::wait_for_recovery(Time time) {
  board_->calm = time;
  std::vector<const std::atomic<Time>*> pending;
  for (const Board::Seat& seat : board_->seats) pending.push_back(&seat.last_asked);
  for (std::size_t name = 0; name < board_->workload.names(); ++name) {
    pending.push_back(&board_->name_asked.at(name));
  }
  for (const Kind kind : board_->workload.kinds()) {
    pending.push_back(&board_->kind_asked.at(static_cast<std::size_t>(kind)));
  }
  eventually([&] {
    std::erase_if(pending, [&](const std::atomic<Time>* asked) { return asked->load() >= time; });
    return pending.empty();
  });
}

void Crew::rest() {
  board_->phase = Board::Phase::idle;
  for (const Board::Seat& seat : board_->seats) {
    wait_until("the workers to rest", [&] { return seat.idle.load(); });
  }
}

void Crew::dismiss(History& history) {
  board_->phase = Board::Phase::exit;
  for (support::Process& worker : workers_) {
    if (worker.wait() != 0) throw death_of(worker);
  }
  history.holds = Journal{dir_.path()}.read();
  for (std::size_t name = 0; name < board_->workload.counters; ++name) {
    history.rows.push_back(database_.row(name));
  }
}

bool Crew::eventually(const std::function<bool()>& condition) {
  return support::eventually([&] {
    for (support::Process& worker : workers_) {
      if (!worker.running()) throw death_of(worker);
    }
    return condition();
  });
}

void Crew::wait_until(const std::string& what, const std::function<bool()>& condition) {
  if (!eventually(condition)) throw std::runtime_error("gave up waiting for " + what);
}

}  // namespace torture

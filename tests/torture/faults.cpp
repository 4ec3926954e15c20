#include "torture/faults.hpp"

#include <algorithm>
#include <thread>

namespace torture {
namespace {

using Proxies = std::deque<support::FaultProxy>;

/// `harm` hits one proxy, or a run of them, half the time while the worker has a lock to keep.
Fault on_network(std::string name, Proxies& proxies,
                 std::function<void(FaultContext&, support::FaultProxy&)> harm) {
  return {std::move(name), [&proxies, harm = std::move(harm)](FaultContext& context) {
            context.victim = kProxied;
            if (context.random.one_in(2)) context.workers.park(kProxied);
            const std::size_t first = context.random.below(proxies.size());
            const std::size_t count = 1 + context.random.below(proxies.size());
            for (std::size_t i = 0; i < count; ++i) {
              harm(context, proxies[(first + i) % proxies.size()]);
            }
            context.let_fault_last();
            for (support::FaultProxy& proxy : proxies) {
              proxy.delay({});
              proxy.restore();
            }
            context.workers.unpark(kProxied);
          }};
}

/// The holders work on after they have heard, so nobody else may get in until they let go.
void break_locks(FaultContext& context) {
  context.workers.hold(context.every_kind(std::max(kRenewedTtl, context.workload.ttl)));
  context.workers.break_long_leases();
  context.workers.wait_for_rivals();
  context.workers.release_long_leases();
}

}  // namespace

void FaultContext::let_fault_last() {
  const Time time = random.up_to(workload.ttl * 3 / 2);
  const std::size_t bystander = (victim + 1 + random.below(kWorkers - 1)) % kWorkers;
  const std::size_t choice = workers.has_long_lease(bystander) ? 2 : random.below(8);
  if (choice == 0) workers.replace(bystander);
  if (choice == 1) workers.pause(bystander);
  std::this_thread::sleep_for(time);
  if (choice == 1) workers.resume(bystander);
}

void FaultContext::may_lose_locks(const std::function<void()>& action) {
  history.hazards.push_back({Hazard::Cause::data_loss, timed(action)});
}

LongLeases FaultContext::every_kind(Millis ttl, std::vector<std::size_t> names) {
  for (std::size_t i = 1; i < names.size(); ++i) std::swap(names[i], names[random.below(i + 1)]);
  LongLeases leases;
  const auto add = [&](Kind kind, std::size_t name) {
    leases.push_back({(victim + leases.size() % 3) % kWorkers, ttl, kind, name, names.at(2)});
  };
  add(Kind::exclusive, names.at(0));
  add(workload.several ? Kind::all : Kind::exclusive, names.at(1));
  add(workload.groups ? Kind::reader : Kind::exclusive, names.at(3));
  if (!workload.groups) return leases;
  add(Kind::reader, names.at(3));
  for (int i = 0; i < kPermits; ++i) add(Kind::permit, workload.counters);
  return leases;
}

void FaultContext::must_keep(const LongLeases& leases, const std::function<void()>& action) {
  workers.hold(leases);
  const Span span = timed(action);
  for (const LongLease& lease : leases) {
    if (!lease.fixed) history.healthy_locks.push_back({lease.worker, lease.name, span});
  }
  workers.release_long_leases();
}

void FaultContext::must_survive(const std::function<void()>& last_copy,
                                const std::function<void()>& harm,
                                const std::vector<std::size_t>& names) {
  if (last_copy) {
    LongLeases earlier = every_kind(Millis{2500}, names);
    std::erase_if(earlier, [&](const LongLease&) { return random.one_in(3); });
    workers.hold(earlier);
    last_copy();
    workers.release_long_leases();
  }
  LongLeases leases = every_kind(kLongestTtl, names);
  leases.at(random.below(leases.size())).fixed = true;
  must_keep(leases, harm);
}

void FaultContext::contend() {
  for (const std::size_t worker : {victim, (victim + 1) % kWorkers}) {
    workers.park(worker);
    std::this_thread::sleep_for(workload.ttl);
    workers.unpark(worker);
  }
}

Span timed(const std::function<void()>& action) {
  const Time from = now();
  action();
  return {from, now()};
}

void sleep_until(Time time) {
  std::this_thread::sleep_for(time - now());
}

Fault on_holder(std::string name, std::function<void(FaultContext&, std::size_t)> inject) {
  return {std::move(name), [inject = std::move(inject)](FaultContext& context) {
            inject(context, context.workers.park(context.victim));
            context.workers.unpark(context.victim);
          }};
}

Fault pause_holder() {
  return on_holder("pause a holder", [](FaultContext& context, std::size_t name) {
    context.workers.pause(context.victim);
    context.workers.wait_for_write(name);
    context.workers.resume(context.victim);
  });
}

Faults worker_faults() {
  return {pause_holder(),
          on_holder("kill a holder", [](FaultContext& context,
                                        std::size_t) { context.workers.replace(context.victim); }),
          {"pause a worker",
           [](FaultContext& context) {
             context.workers.pause(context.victim);
             context.let_fault_last();
             context.workers.resume(context.victim);
           }},
          {"kill a worker", [](FaultContext& context) { context.workers.replace(context.victim); }},
          {"break locks", break_locks}};
}

Faults network_faults(Proxies& proxies, const std::string& in_request) {
  using support::Direction;
  using support::FaultProxy;
  const auto cut = [](FaultContext& context, FaultProxy& proxy) {
    if (context.random.one_in(2)) proxy.refuse();
    proxy.cut(context.random.one_in(2) ? support::Close::fin : support::Close::reset);
  };
  const auto delay = [](FaultContext& context, FaultProxy& proxy) {
    proxy.delay(std::chrono::ceil<std::chrono::microseconds>(
        context.random.up_to(context.workload.ttl / 2)));
  };
  const auto lose_replies = [in_request](FaultContext&, FaultProxy& proxy) {
    for (int i = 0; i < 3; ++i) proxy.on_next(in_request, support::Fault::close_before_reply);
  };
  return {on_network("cut connections", proxies, cut),
          on_network("delay traffic", proxies, delay),
          on_network("lose replies", proxies, lose_replies),
          on_network("swallow traffic", proxies,
                     [](FaultContext&, FaultProxy& proxy) { proxy.swallow(); }),
          on_network("hold requests", proxies,
                     [](FaultContext&, FaultProxy& proxy) { proxy.hold(Direction::requests); }),
          on_network("hold replies", proxies,
                     [](FaultContext&, FaultProxy& proxy) { proxy.hold(Direction::replies); })};
}

}  // namespace torture

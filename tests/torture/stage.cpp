#include "torture/stage.hpp"

#include <algorithm>
#include <thread>

namespace torture {
namespace {

using Proxies = std::deque<support::FaultProxy>;

/// `harm` hits one proxy, or a run of them, half the time while the worker has a lock to keep.
Fault on_network(std::string name, Proxies& proxies,
                 std::function<void(Stage&, support::FaultProxy&)> harm) {
  return {std::move(name), [&proxies, harm = std::move(harm)](Stage& stage) {
            stage.victim = kProxied;
            if (stage.dice.one_in(2)) stage.crew.park(kProxied);
            const std::size_t first = stage.dice.below(proxies.size());
            const std::size_t count = 1 + stage.dice.below(proxies.size());
            for (std::size_t i = 0; i < count; ++i) {
              harm(stage, proxies[(first + i) % proxies.size()]);
            }
            stage.linger();
            for (support::FaultProxy& proxy : proxies) {
              proxy.delay({});
              proxy.restore();
            }
            stage.crew.unpark(kProxied);
          }};
}

}  // namespace

void Stage::linger() {
  const Time time = dice.up_to(workload.ttl * 3 / 2);
  const std::size_t bystander = (victim + 1 + dice.below(kWorkers - 1)) % kWorkers;
  const std::size_t roll = dice.below(8);
  if (roll == 0) crew.replace(bystander);
  if (roll == 1) crew.pause(bystander);
  std::this_thread::sleep_for(time);
  if (roll == 1) crew.resume(bystander);
}

void Stage::forget(bool covered, const std::function<void()>& action) {
  const Span span = timed(action);
  if (!covered) history.hazards.push_back({Hazard::Cause::data_loss, span});
}

void Stage::contend() {
  for (const std::size_t worker : {victim, (victim + 1) % kWorkers}) {
    crew.park(worker);
    std::this_thread::sleep_for(workload.ttl);
    crew.unpark(worker);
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

Fault on_holder(std::string name, std::function<void(Stage&, std::size_t)> strike) {
  return {std::move(name), [strike = std::move(strike)](Stage& stage) {
            strike(stage, stage.crew.park(stage.victim));
            stage.crew.unpark(stage.victim);
          }};
}

Fault pause_holder() {
  return on_holder("pause a holder", [](Stage& stage, std::size_t name) {
    stage.crew.pause(stage.victim);
    stage.crew.wait_for_write(name);
    stage.crew.resume(stage.victim);
  });
}

Faults worker_faults() {
  return {pause_holder(),
          on_holder("kill a holder",
                    [](Stage& stage, std::size_t) { stage.crew.replace(stage.victim); }),
          {"pause a worker",
           [](Stage& stage) {
             stage.crew.pause(stage.victim);
             stage.linger();
             stage.crew.resume(stage.victim);
           }},
          {"kill a worker", [](Stage& stage) { stage.crew.replace(stage.victim); }}};
}

Faults network_faults(Proxies& proxies) {
  using support::Direction;
  using support::FaultProxy;
  const auto cut = [](Stage& stage, FaultProxy& proxy) {
    if (stage.dice.one_in(2)) proxy.refuse();
    proxy.cut(stage.dice.one_in(2) ? support::Close::fin : support::Close::reset);
  };
  const auto delay = [](Stage& stage, FaultProxy& proxy) {
    proxy.delay(
        std::chrono::ceil<std::chrono::microseconds>(stage.dice.up_to(stage.workload.ttl / 2)));
  };
  const auto lose_replies = [](Stage&, FaultProxy& proxy) {
    // Every request has a line end, in RESP and in HTTP.
    for (int i = 0; i < 3; ++i) proxy.on_next("\r\n", support::Fault::close_before_reply);
  };
  return {
      on_network("cut connections", proxies, cut),
      on_network("delay traffic", proxies, delay),
      on_network("lose replies", proxies, lose_replies),
      on_network("swallow traffic", proxies, [](Stage&, FaultProxy& proxy) { proxy.swallow(); }),
      on_network("hold requests", proxies,
                 [](Stage&, FaultProxy& proxy) { proxy.hold(Direction::requests); }),
      on_network("hold replies", proxies,
                 [](Stage&, FaultProxy& proxy) { proxy.hold(Direction::replies); })};
}

}  // namespace torture

#include <deque>
#include <set>

#include <latchkey/detail/lock/admission.hpp>
#include <latchkey/detail/lock/extension.hpp>

#include "lock/fixture.hpp"

namespace sim {
namespace {

using detail::Priority;
using testing::ElementsAre;

class AdmissionMachine : public testing::Test, protected detail::Scheduler {
 protected:
  struct Request final : detail::Admission::Requester {
    Request(std::vector<int>& log, int its_rank) : sent{log}, rank{its_rank} {}
    void on_admitted() override { sent.push_back(rank); }
    using Requester::leave_admission;

    std::vector<int>& sent;
    int rank;
  };

  [[nodiscard]] Time now() const noexcept override { return time; }

  Request& add(Priority priority, int rank, bool retry = false) {
    Request& request = requests.emplace_back(sent, rank);
    const Time deadline = time + 1h + Duration{rank};
    admission.enqueue(request, priority,
                      priority == Priority::renewal ? deadline.time_since_epoch().count() : rank,
                      retry);
    return request;
  }

  void add_many(Priority priority, int first, int count, bool retry = false) {
    for (int rank = first; rank < first + count; ++rank) add(priority, rank, retry);
  }

  std::vector<int> take_sent() {
    run_deferred();
    return std::exchange(sent, {});
  }

  Time time{1h};
  std::vector<int> sent;
  std::deque<Request> requests;
  detail::Admission admission{*this, {.window = 32, .request_time = 1ms}, 2s};
};

TEST_F(AdmissionMachine, SendsByPriorityAndThenByRank) {
  add(Priority::probe, 1);
  add(Priority::join, 2);
  add(Priority::new_call, 3);
  add(Priority::hand_over, 4);
  add(Priority::renewal, 6);
  add(Priority::renewal, 5);
  EXPECT_THAT(take_sent(), ElementsAre(5, 6, 4, 3, 2, 1));
}

TEST_F(AdmissionMachine, BoundsWhatIsInFlightAndNeverSendsWhatHasLeft) {
  add_many(Priority::new_call, 0, 100);
  EXPECT_EQ(take_sent().size(), 32U);
  requests[32].leave_admission();
  EXPECT_THAT(take_sent(), ElementsAre());
  requests[0].leave_admission();
  EXPECT_THAT(take_sent(), ElementsAre(33));
}

TEST_F(AdmissionMachine, ABacklogSlowsLowerPrioritiesWithoutStoppingThem) {
  add_many(Priority::renewal, 0, 100);
  EXPECT_EQ(take_sent().size(), 32U);
  add_many(Priority::new_call, 200, 100);
  EXPECT_THAT(take_sent(), ElementsAre(200, 201));
}

TEST_F(AdmissionMachine, ARenewalThatIsDueSoonPassesAFullWindow) {
  add_many(Priority::renewal, 0, 100);
  take_sent();
  admission.enqueue(requests.emplace_back(sent, -1), Priority::renewal,
                    (time + 1s).time_since_epoch().count(), false);
  EXPECT_THAT(take_sent(), ElementsAre(-1));
}

TEST_F(AdmissionMachine, StuckRenewalsNeverShutOutOneWithHalfTheirTime) {
  const auto renew = [&](int label, Duration left) {
    admission.enqueue(requests.emplace_back(sent, label), Priority::renewal,
                      (time + left).time_since_epoch().count(), false);
  };
  for (int count = 0; count < 1000; ++count) renew(0, 3s);
  EXPECT_EQ(take_sent().size(), 2 * 32U);
  renew(1, 1s);
  EXPECT_THAT(take_sent(), ElementsAre(1));

  // Time alone admits more, up to a bound.
  std::size_t in_flight = 2 * 32 + 1;
  for (const Time end = time + 3s; time < end; in_flight += take_sent().size()) {
    ASSERT_TRUE(fire_timer(time += 50ms));
  }
  EXPECT_EQ(in_flight, 8 * 32U);
}

TEST_F(AdmissionMachine, ANewCallNeverPassesAnEarlierRelease) {
  add_many(Priority::hand_over, 0, 33);
  add(Priority::new_call, 33);
  EXPECT_EQ(take_sent().size(), 32U);
  requests[0].leave_admission();
  EXPECT_THAT(take_sent(), ElementsAre(32, 33));
}

TEST_F(AdmissionMachine, ALongLinkHoldsMore) {
  admission.note_answer(time - 100ms, time);
  admission.note_answer(time - 900ms, time);  // Queueing is not distance.
  add_many(Priority::new_call, 0, 1000);
  EXPECT_EQ(take_sent().size(), 132U);
}

TEST_F(AdmissionMachine, AnOutageLetsFewRetriesThroughUntilOneSucceeds) {
  for (int count = 0; count < 64; ++count) admission.note_fault(detail::outage("down"));
  add_many(Priority::hand_over, 0, 1000, true);
  add(Priority::new_call, 1000);
  EXPECT_THAT(take_sent(), ElementsAre(1000));
  EXPECT_THAT(admission.why_not_sent().cause, testing::HasSubstr("down"));
  ASSERT_TRUE(fire_timer(time += 50ms));
  EXPECT_EQ(take_sent().size(), 8U);
  admission.note_answer(time, time);
  EXPECT_EQ(take_sent().size(), 24U);
}

TEST_F(AdmissionMachine, JitterSpreadsAPauseOverItsSecondHalf) {
  std::set<Duration> pauses;
  for (int count = 0; count < 100; ++count) pauses.insert(jitter(200ms));
  EXPECT_GT(pauses.size(), 50U);
  EXPECT_GE(*pauses.begin(), 100ms);
  EXPECT_LE(*pauses.rbegin(), 200ms);
}

using OverloadedMachine = Machine;

TEST_F(OverloadedMachine, ReleasesInAnOutageCostOneTryEachAndThenAFixedRate) {
  constexpr int count = 100;
  for (int index = 0; index < count; ++index) node.acquire({std::to_string(index)}, {});
  world.run_for(20ms);
  world.faults = {.refused = 100};
  for (Call& call : node.calls) node.release(call);
  world.run_for(5s);
  EXPECT_LT(world.requests["release"], count + 64 + 5 * 8 * 40);
}

TEST_F(OverloadedMachine, AShortLeaseIsCheckedBeforeABacklogOfLongOnes) {
  for (int index = 0; index < 50; ++index) node.acquire({std::to_string(index)}, {}, {.ttl = 60s});
  world.run_for(20ms);
  take(node, {"short"}, {.ttl = 1s, .watchdog = true});
  node.after({}, [&] { node.engine().check_leases(); });
  world.run_for(20ms);
  ASSERT_EQ(world.renewals.size(), 51U);
  EXPECT_EQ(world.renewals.front().ttl, 1s);
}

TEST_F(OverloadedMachine, AnExtensionPassesABacklogOfNewCalls) {
  const Call& holder = take(node, {"mine"}, {.ttl = 1s});
  for (int index = 0; index < 300; ++index) node.acquire({std::to_string(index)}, {});
  bool extended = false;
  node.after(1ms, [&] {
    const auto done = [&](detail::Result<bool> result) { extended = std::get<bool>(result); };
    node.engine().make<detail::Extension>(*holder.lease, 1s, done)->start();
  });
  world.run_for(4ms);
  EXPECT_TRUE(extended);
  EXPECT_LT(world.requests["acquire"], 300);
}

TEST_F(OverloadedMachine, ManyNamesWithOneBusyTakeAFewRoundTrips) {
  std::vector<std::string> names;
  for (int index = 100; index < 200; ++index) names.push_back(std::to_string(index));
  Call& holder = take(rival, {"150"});
  const Call& call = node.acquire(names, 200ms);
  rival.after(100ms, [&] { rival.release(holder); });
  world.run_for(115ms);
  EXPECT_TRUE(call.granted);
  EXPECT_LT(world.requests["acquire"], 2 * 100 + 10);
}

}  // namespace
}  // namespace sim

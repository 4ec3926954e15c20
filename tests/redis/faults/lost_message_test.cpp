// A request without a reply may have run, may still run, or may never run.
#include <optional>

#include <latchkey/break_lock.hpp>

#include "redis/faults/fixtures.hpp"

namespace faults {
namespace {

struct Flavour {
  const char* name;
  Resource resource;
  LockOptions options;
};

/// Each way to take a lock has requests of its own.
class LostMessage : public Proxied, public testing::WithParamInterface<Flavour> {
 protected:
  Lock take(const Client& own) const {
    return Lock::try_acquire(own, GetParam().resource, GetParam().options);
  }
  std::size_t holders() const { return latchkey::inspect(rival, "job").holders.size(); }

  void expect_release_to_survive(Fault fault) {
    const Client hasty = through_proxy(kHasty);
    Lock lock = take(hasty);
    const auto rule = proxy.on_next("job", fault);
    EXPECT_THAT(lock.release(), testing::AnyOf(ReleaseResult::released, ReleaseResult::unknown));
    EXPECT_TRUE(rule.fired());
    EXPECT_EVENTUALLY(server.keys("*job*").empty());
    EXPECT_TRUE(events.of(Kind::lost).empty());
  }
};

INSTANTIATE_TEST_SUITE_P(
    , LostMessage,
    testing::Values(Flavour{"Plain", "job", {.ttl = kLong}},
                    Flavour{"Fenced", "job", {.ttl = kLong, .fencing = true}},
                    Flavour{"Permit", Resource::permit("job", 1), {.ttl = kLong}},
                    Flavour{"All", Resource::all({"job", "job2"}), {.ttl = kLong}}),
    [](const auto& each) { return each.param.name; });

TEST_P(LostMessage, TheReplyToAnAcquireIsDropped) {
  const Client hasty = through_proxy(kHasty);
  const auto rule = proxy.on_next("job", Fault::drop_reply);
  EXPECT_ERROR(unavailable, take(hasty));
  EXPECT_TRUE(rule.fired());
  EXPECT_EVENTUALLY(server.keys("*job*").empty());
}

TEST_P(LostMessage, TheConnectionClosesBeforeTheReplyToAnAcquire) {
  const Client proxied = through_proxy();
  const auto rule = proxy.on_next("job", Fault::close_before_reply);
  Lock lock = take(proxied);
  EXPECT_TRUE(rule.fired());
  EXPECT_TRUE(lock);
  EXPECT_EQ(holders(), 1U);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_THAT(server.keys("*job*"), testing::IsEmpty());
}

TEST_P(LostMessage, ACancellationRacesTheGrant) {
  const Client proxied = through_proxy();
  const auto rule = proxy.on_next("job", Fault::hold_reply);
  std::stop_source stop;
  auto lock = in_background([&] {
    return Lock{proxied, GetParam().resource, GetParam().options, stop.get_token()};
  });
  rule.wait();
  stop.request_stop();
  EXPECT_ERROR(cancelled, lock.get());
  EXPECT_EQ(holders(), 1U);
  rule.release();
  EXPECT_EVENTUALLY(server.keys("*job*").empty());
}

TEST_P(LostMessage, AReleaseRequestIsLostOnce) {
  expect_release_to_survive(Fault::drop_request);
}

TEST_P(LostMessage, TheReplyToAReleaseIsLostOnce) {
  expect_release_to_survive(Fault::close_before_reply);
}

TEST_P(LostMessage, AReleaseLandsAfterItsRetryAndTheNextGrant) {
  const Client hasty = through_proxy(kHasty);
  Lock first = take(hasty);
  const auto rule = proxy.on_next("job", Fault::hold_request);
  EXPECT_EQ(first.release(), ReleaseResult::unknown);
  ASSERT_EVENTUALLY(server.keys("*job*").empty());
  Lock next = take(rival);

  const auto scripts = [&] { return server.calls("evalsha") + server.calls("eval"); };
  const std::int64_t before = scripts();
  rule.release();
  ASSERT_EVENTUALLY(scripts() > before);
  EXPECT_EQ(next.release(), ReleaseResult::released);
}

/// The first request that names the job is held up, and the client gives up on its connection.
class LateCopy : public LostMessage {
 protected:
  template <class Call>
  auto retried(Call call) {
    copy_ = proxy.on_next("job", Fault::hold_request);
    auto result = in_background(std::move(call));
    copy_->wait();
    front.cut();
    return result.get();
  }

  void deliver_the_copy() {
    const auto before = server.calls("set") + server.calls("zadd");
    copy_->release();
    ASSERT_EVENTUALLY(server.calls("set") + server.calls("zadd") > before);
  }

  void SetUp() override {
    through_proxy();
    late.ping();
  }

  support::FaultProxy front{proxy.port()};
  const Client late{front.url(), {.timeout = kPatience, .on_event = events.sink()}};
  std::optional<support::FaultProxy::Rule> copy_;
};

INSTANTIATE_TEST_SUITE_P(
    , LateCopy,
    testing::Values(Flavour{"Plain", "job", {.ttl = kLong, .owner = "web 1"}},
                    Flavour{"Fenced", "job", {.ttl = kLong, .fencing = true}},
                    Flavour{"Reader", Resource::shared("job"), {.ttl = kLong}},
                    Flavour{"Permit", Resource::permit("job", 1), {.ttl = kLong}},
                    Flavour{"All", Resource::all({"job", "other"}), {.ttl = kLong}}),
    [](const auto& each) { return each.param.name; });

TEST_P(LateCopy, OfAnAcquireDoesNotUndoABreak) {
  Lock lock = retried([&] { return take(late); });
  ASSERT_TRUE(lock);
  ASSERT_EQ(holders(), 1U);
  ASSERT_TRUE(latchkey::break_lock(rival, "job", lock.token(), {.keep_out = false}));
  deliver_the_copy();
  EXPECT_FALSE(lock.extend(kLong));
}

using LateCopyOnce = LateCopy;

TEST_F(LateCopyOnce, DoesNotLetAHandoffBeAdoptedTwice) {
  const std::string handoff = retried([&] { return Lock{late, "job", {.ttl = kLong}}.detach(); });
  EXPECT_EQ(Lock::adopt(rival, handoff).release(), ReleaseResult::released);
  deliver_the_copy();
  EXPECT_FALSE(support::granted(Lock::adopt(rival, handoff)));
}

TEST_F(LateCopyOnce, DoesNotLetAStaleValueBeStored) {
  const auto copy = proxy.on_next("flight", Fault::hold_request);
  auto built = in_background([&] {
    return latchkey::single_flight(late, "page", kLong, [&] {
      latchkey::single_flight_invalidate(rival, "page");
      copy.release();
      EXPECT_EVENTUALLY(!server.keys("*flight*").empty());
      return "stale";
    });
  });
  copy.wait();
  front.cut();
  EXPECT_EQ(built.get(), "stale");
  EXPECT_FALSE(exists("page"));
}

TEST_F(LateCopyOnce, OfARunsStartDoesNotSpendAPeriodThatWasGivenBack) {
  ASSERT_TRUE(latchkey::run_once(late, "warm", 1h, [] {}));  // Loads the script.
  const auto fail = [] { throw std::logic_error{"failed"}; };
  EXPECT_THROW(retried([&] {
                 return latchkey::run_once(late, "job", 1h, fail, {.give_back_on_throw = true});
               }),
               std::logic_error);
  const auto before = server.calls("evalsha");
  copy_->release();
  ASSERT_EVENTUALLY(server.calls("evalsha") > before);
  EXPECT_TRUE(latchkey::run_once(rival, "job", 1h, [] {}));
}

TEST_F(LateCopyOnce, OfAReclaimDoesNotUndoADeletion) {
  const Client patient{front.url(), {.timeout = kPatience, .restart_grace = 20s}};
  Lock lock{patient, "job", {.ttl = kLong}};
  const auto copy = proxy.on_next("reclaim:", Fault::hold_request);
  server.restart_empty();
  copy.wait();
  front.cut();
  ASSERT_EVENTUALLY(exists("job"));
  ASSERT_TRUE(lock.extend(kLong));

  server.call({"DEL", "job"});
  copy.release();
  ASSERT_EVENTUALLY(proxy.pending_bytes() == 0);
  EXPECT_TRUE(stays_false([&] { return exists("job"); }));
}

using LateMessage = Proxied;

TEST_F(LateMessage, ValidityCountsFromTheRequestNotTheReply) {
  const Client proxied = through_proxy();
  proxy.delay(100ms);
  Lock lock{proxied, "job", {.ttl = 10s}};
  EXPECT_LE(lock.remaining(), 10s - 102ms - 200ms);
  ASSERT_TRUE(lock.extend(20s));
  EXPECT_LE(lock.remaining(), 20s - 202ms - 200ms);
}

TEST_F(LateMessage, AGrantThatComesTooLateIsReleasedAndIsNotBusy) {
  const Client proxied = through_proxy();
  proxy.delay(100ms);
  // The margin leaves under 100 ms of a lease that the server would keep for minutes.
  EXPECT_ERROR_SAYING(unavailable, "too short",
                      Lock::try_acquire(proxied, "job", {.ttl = 100s, .margin = 98900ms}));
  EXPECT_FALSE(exists("job"));
  EXPECT_THAT(events.kinds(), testing::ElementsAre("acquire_failed"));
}

TEST_F(LateMessage, AWaiterWhoseGrantComesTooLateAsksAgain) {
  const Client proxied = through_proxy();
  const auto rule = proxy.on_next("job", Fault::hold_reply);
  auto waiter = in_background([&] { return Lock{proxied, "job", {.ttl = 1s}}; });
  rule.wait();
  ASSERT_EVENTUALLY(!exists("job"));
  rule.release();
  const Lock lock = waiter.get();
  EXPECT_EQ(server.call({"GET", "job"}), lock.token());
}

TEST_F(LateMessage, ARenewalThatComesTooLateRevivesNothingAndIsReleased) {
  Lock lock{through_proxy(), "job", {.ttl = 1s, .watchdog = false}};
  const auto rule = proxy.on_next("\r\n60000\r\n", Fault::hold_reply);
  auto extended = in_background([&] { return lock.extend(1min); });
  rule.wait();
  EXPECT_GT(pttl("job"), kPatience + 10s);
  ASSERT_EVENTUALLY(!lock.held());
  rule.release();
  EXPECT_FALSE(extended.get());
  EXPECT_FALSE(lock);
  EXPECT_EVENTUALLY(!exists("job"));
}

TEST_F(LateMessage, AnAcquireThatLandsAfterItsCleanUpOrphansTheKeyForOneTtl) {
  const auto rule = proxy.on_next("job", Fault::hold_request);
  EXPECT_ERROR(unavailable, Lock(through_proxy(kHasty), "job", {.ttl = 1min, .watchdog = true}));
  rule.release();
  ASSERT_EVENTUALLY(exists("job"));
  EXPECT_THAT(pttl("job"), testing::AllOf(testing::Gt(0s), testing::Le(1min)));
}

class FencedWrite : public Proxied {
 protected:
  FencedWrite() { latchkey::fenced_set(rival, "stock", "old", 1); }
  support::Reply stored() const { return server.call({"HGET", "stock", "value"}); }

  /// Returns once a write of "mine" with fence 5 has run. Its reply is lost, and it can't be
  /// retried until the proxy is restored.
  std::future<void> write_and_lose_the_reply() {
    const auto rule = proxy.on_next("mine", Fault::hold_reply);
    auto write = in_background(
        [proxied = through_proxy()] { latchkey::fenced_set(proxied, "stock", "mine", 5); });
    rule.wait();
    proxy.refuse();
    proxy.cut();
    return write;
  }
};

TEST_F(FencedWrite, ALostReplyIsRecognisedEvenAfterTheNextHolderHasRead) {
  auto write = write_and_lose_the_reply();
  EXPECT_EQ(latchkey::fenced_get(rival, "stock", 6), "mine");
  proxy.restore();
  EXPECT_NO_THROW(write.get());
}

TEST_F(FencedWrite, ALostReplyIsNotCalledStaleAfterTheNextHolderHasWritten) {
  auto write = write_and_lose_the_reply();
  latchkey::fenced_set(rival, "stock", "theirs", 6);
  proxy.restore();
  EXPECT_ERROR(unavailable, write.get()) << "stale_fence would promise that nothing was written";
  EXPECT_EQ(stored(), "theirs");
}

TEST_F(FencedWrite, ACopyThatLandsLateDoesNotUndoTheSameHoldersNextWrite) {
  const Client hasty = through_proxy(kHasty);
  const auto rule = proxy.on_next("first", Fault::hold_request);
  EXPECT_ERROR(unavailable, latchkey::fenced_set(hasty, "stock", "first", 5));
  latchkey::fenced_set(hasty, "stock", "second", 5);

  const auto scripts = [&] { return server.calls("evalsha") + server.calls("eval"); };
  const std::int64_t before = scripts();
  rule.release();
  ASSERT_EVENTUALLY(scripts() > before);
  EXPECT_EQ(stored(), "second");
}

}  // namespace
}  // namespace faults

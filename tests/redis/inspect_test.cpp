// What inspect, list and break_lock make of data, of large groups and of small ACLs.
#include <future>
#include <set>

#include <latchkey/break_lock.hpp>
#include <latchkey/list.hpp>

#include "common.hpp"
#include "support/fault_proxy.hpp"

namespace redis_test {
namespace {

using latchkey::break_lock;
using latchkey::inspect;
using latchkey::LockInfo;

class Inspect : public testing::Test {
 protected:
  /// Adds readers "r1" and so on beside a real one. `expiries` is how many different ones they
  /// have.
  void add_readers(int count, int expiries, int owner_size = 1) const {
    server.call({"EVAL", R"(
      local last = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]
      for n = 1, ARGV[1] do
        redis.call('ZADD', KEYS[1], last - n % ARGV[2], 'r' .. n .. ' ' .. string.rep('o', ARGV[3]))
      end)",
                 "1", server.keys("*:holders:*").at(0), std::to_string(count),
                 std::to_string(expiries), std::to_string(owner_size)});
  }

  Client user(const std::string& rules, const std::string& prefix = "app:") const {
    server.call(documented_acl());
    server.call(words_of("ACL SETUSER app " + rules));
    return Client{"redis://app:secret@" + server.address(), patient({.prefix = prefix})};
  }

  /// Breaks "job", with `change` between the inspection and the request that breaks it.
  bool break_around(const Lock& lock, latchkey::BreakOptions options,
                    const std::function<void()>& change) const {
    support::FaultProxy proxy{server.port()};
    const Client far{proxy.url(), patient({.prefix = "app:"})};
    const std::string token{lock.token()};
    const auto rule = proxy.on_next(token, support::Fault::hold_request);
    auto broken =
        std::async(std::launch::async, [&] { return break_lock(far, "job", token, options); });
    rule.wait();
    change();
    rule.release();
    return broken.get();
  }

  RedisServer server;
  const Client client{server.url(), patient({.prefix = "app:"})};
};

TEST_F(Inspect, DataIsNeverListedAndIsBrokenOnlyByForce) {
  const std::string uuid = "6f1c22de-0b9e-4c1a-9d41-7d410b9e90aa";
  server.call({"SET", "app:session:1", R"({"user":"alice","role":"admin"})", "EX", "600"});
  server.call({"SET", "app:config:flag", "on"});
  server.call({"SET", "app:user:id", uuid});
  server.call({"SET", "app:note", "latchkey:shared by all"});
  server.call({"SETRANGE", "app:video", "20000000", "x"});
  server.call({"HSET", "app:cart", "apples", "3"});
  EXPECT_THAT(latchkey::list(client), testing::IsEmpty());
  for (const char* name : {"session:1", "config:flag", "user:id", "note", "video", "cart"}) {
    EXPECT_FALSE(inspect(client, name).looks_like_lock) << name;
    EXPECT_ERROR_SAYING(refused, "doesn't look like a lock", break_lock(client, name, "on"));
  }
  EXPECT_ERROR(refused, break_lock(client, "cart", "apples", {.force = true}));
  EXPECT_EQ(server.keys().size(), 6U);

  EXPECT_EQ(inspect(client, "config:flag").holders.at(0).token, "on");
  EXPECT_TRUE(break_lock(client, "config:flag", "on", {.force = true}));
  EXPECT_EQ(server.keys().size(), 5U);
}

TEST_F(Inspect, AnotherLibrarysLockIsSeenAndBrokenButNotListed) {
  for (const char* token : {"9f2b6c1e8d3a11ee9c4b0242ac120002", "q0Zk+1Xo/3mT8sVbYw2uHA=="}) {
    server.call({"SET", "app:job", token, "EX", "600"});
    EXPECT_TRUE(inspect(client, "job").looks_like_lock);
    EXPECT_THAT(latchkey::list(client), testing::IsEmpty());
    EXPECT_TRUE(break_lock(client, "job", token, {.keep_out = false}));
    EXPECT_THAT(server.keys(), testing::IsEmpty());
  }
}

TEST_F(Inspect, ListWalksManyKeysInSmallStepsWithProgress) {
  server.call({"EVAL", "for n = 1, 20000 do redis.call('SET', 'app:data:' .. n, n) end", "0"});
  // Nobody holds these, so nothing checks them.
  for (int each = 0; each < 100; ++each) {
    static_cast<void>(Lock{client, std::to_string(each), kLong}.detach());
  }
  server.call({"CONFIG", "RESETSTAT"});
  std::multiset<std::string> names;
  std::uint64_t examined = 0;
  latchkey::list(client, "*", [&](const latchkey::ListPage& page) {
    EXPECT_THAT(page.keys_examined - examined, testing::Le(2000U));
    examined = page.keys_examined;
    for (const auto& lock : page.locks) names.insert(lock.name);
    return true;
  });
  EXPECT_EQ(names.size(), 100U);
  EXPECT_NEAR(static_cast<double>(examined), 20100, 1000);
  EXPECT_EQ(server.calls("get"), 200) << "each lock and its age: data is never read whole";
}

TEST_F(Inspect, ManyHoldersAreReadInPagesAndCounted) {
  for (const int expiries : {1, 7, 1000}) {
    server.call({"FLUSHALL"});
    const Lock reader{client, Resource::shared("doc"), kLong};
    add_readers(3500, expiries);
    server.call({"CONFIG", "RESETSTAT"});
    const LockInfo info = inspect(client, "doc");
    EXPECT_EQ(info.holders.size(), 3501U) << expiries;
    EXPECT_EQ(info.holder_count, 3501U);
    EXPECT_GE(server.calls("evalsha"), 4);
    EXPECT_TRUE(break_lock(client, "doc", info.holders.back().token));
  }
}

TEST_F(Inspect, PastItsLimitsItCountsHoldersThatItDoesNotName) {
  const Lock reader{client, Resource::shared("doc"), kLong};
  add_readers(60'000, 1000);
  LockInfo info = inspect(client, "doc");
  EXPECT_EQ(info.holders.size(), 50'000U);
  EXPECT_EQ(info.holder_count, 60'001U);
  EXPECT_ERROR_SAYING(refused, "50000 of its 60001", break_lock(client, "doc", "r1000"));

  server.call({"FLUSHALL"});
  const Lock wordy{client, Resource::shared("doc"), kLong};
  add_readers(400, 1000, 64 * 1024);
  info = inspect(client, "doc");
  EXPECT_THAT(info.holders.size(), testing::AllOf(testing::Ge(255U), testing::Lt(401U)));
  EXPECT_EQ(info.holder_count, 401U);
}

TEST_F(Inspect, TheSmallestAclAndAPrefixInTheNameStillGiveTheTruth) {
  const Client small = user("on");
  const Resource permit = Resource::permit("db:pool", 2);
  Lock first{small, permit, kLong};
  const Lock second{small, permit, kLong};
  [[maybe_unused]] auto waiter = wait_for(small, permit, {.ttl = 1h, .owner = "third"});
  EXPECT_EVENTUALLY(inspect(small, "db:pool").waiters == 1);
  const Client bare{server.url(), patient()};
  for (const LockInfo& info :
       {inspect(small, "db:pool"), inspect(bare, "app:db:pool"), latchkey::list(bare).at(0).info}) {
    EXPECT_EQ(info.holders.size(), 2U);
    EXPECT_EQ(info.first_waiters.at(0).owner, "third");
    EXPECT_TRUE(info.held.has_value());
    EXPECT_EQ(info.unknown, "");
  }
  EXPECT_ERROR_SAYING(refused, "prefix", break_lock(bare, "app:db:pool", first.token()));
  EXPECT_EQ(first.release(), ReleaseResult::released);

  Lock writer{small, "job", kLong};
  EXPECT_TRUE(writer.extend(1h));
  EXPECT_TRUE(inspect(small, "job").held.has_value());
  EXPECT_TRUE(break_lock(small, "job", writer.token(), {.keep_out = true}));
  EXPECT_THAT(denials(server), testing::IsEmpty());
}

TEST_F(Inspect, WhatCannotBeReadIsUnknownWithItsReason) {
  const Lock reader{client, Resource::shared("doc"), kLong};
  const Client narrow = user("resetkeys ~app:doc ~app:job +scan +getrange");
  const LockInfo info = latchkey::list(narrow).at(0).info;
  EXPECT_EQ(info.kind, LockInfo::Kind::shared);
  EXPECT_THAT(info.unknown, testing::HasSubstr("NOPERM"));
  EXPECT_ERROR_SAYING(refused, "NOPERM", break_lock(narrow, "doc", reader.token()));

  Lock writer{narrow, "job", kLong};
  EXPECT_TRUE(writer.extend(2h));
  EXPECT_EQ(writer.release(), ReleaseResult::released);

  const Lock odd{Client{server.url(), patient({.prefix = "odd"})}, Resource::shared("doc"), kLong};
  EXPECT_THAT(inspect(Client{server.url(), patient()}, "odddoc").unknown,
              testing::HasSubstr("prefix"));
}

TEST_F(Inspect, ListNeedsWhatTheManualAddsAndSkipsKeysOutsideTheAcl) {
  const Lock lock{client, "job", kLong};
  server.call({"SET", "private", "x"});
  EXPECT_THAT(support::read_file(MANUAL), testing::HasSubstr("| `+scan +getrange` |"));
  EXPECT_ERROR_SAYING(denied, "scan", latchkey::list(user("on")));
  EXPECT_ERROR_SAYING(denied, "getrange", latchkey::list(user("+scan")));
  EXPECT_EQ(latchkey::list(user("+getrange", "")).size(), 1U);
}

TEST_F(Inspect, AnAgeIsWrittenOnceForManyRenewalsAndGoesWithTheLock) {
  Lock lock{client, "job", kLong};
  EXPECT_EQ(server.keys().size(), 1U);
  EXPECT_EQ(inspect(client, "job").held, std::nullopt);
  server.call({"CONFIG", "RESETSTAT"});
  for (int turn = 0; turn < 3; ++turn) EXPECT_TRUE(lock.extend(1h));
  EXPECT_EQ(server.calls("set"), 1);

  EXPECT_TRUE(lock.extend(24h));
  EXPECT_GT(server.call({"PTTL", server.keys("*:age:*").at(0)}).integer, 24 * 3600 * 1000);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Inspect, ABreakWhoseReplyIsLostStillSaysYes) {
  for (const bool keep_out : {false, true}) {
    support::FaultProxy proxy{server.port()};
    const Client far{proxy.url(), patient({.prefix = "app:"})};
    const Lock warm_up{client, keep_out ? "a" : "b", kLong};
    EXPECT_TRUE(break_lock(far, keep_out ? "a" : "b", warm_up.token(), {.keep_out = keep_out}));

    const Lock lock{client, "job", kLong};
    const auto rule = proxy.on_next(std::string{lock.token()}, support::Fault::close_before_reply);
    EXPECT_TRUE(break_lock(far, "job", lock.token(), {.keep_out = keep_out}));
    EXPECT_TRUE(rule.fired());
    EXPECT_EQ(is_busy(client, "job"), keep_out);
  }
}

TEST_F(Inspect, ABreakThatComesAfterAnAdoptionSaysNo) {
  for (const bool keep_out : {false, true}) {
    Lock lock{client, "job", kLong};
    Lock adopted;
    EXPECT_FALSE(break_around(lock, {.keep_out = keep_out},
                              [&] { adopted = Lock::adopt(client, lock.detach()); }));
    EXPECT_EQ(adopted.release(), ReleaseResult::released);
  }
}

TEST_F(Inspect, ABreakThatComesAfterADowngradeBreaksTheReader) {
  for (const bool keep_out : {false, true}) {
    Lock lock{client, "job", kLong};
    EXPECT_TRUE(break_around(lock, {.keep_out = keep_out}, [&] { EXPECT_TRUE(lock.downgrade()); }));
    EXPECT_EQ(is_busy(client, "job"), keep_out);
    EXPECT_EQ(lock.release(), ReleaseResult::lost);
    EXPECT_FALSE(is_busy(client, "job"));
  }
}

TEST_F(Inspect, NobodyIsKeptOutForEver) {
  server.call({"SET", "app:job", "stuck"});
  EXPECT_TRUE(break_lock(client, "job", "stuck", {.force = true}));
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

}  // namespace
}  // namespace redis_test

#include <atomic>
#include <thread>

#include <latchkey/fence.hpp>

#include "common.hpp"
#include "recipes.hpp"

namespace redis_test {
namespace {

class Acl : public testing::Test {
 protected:
  void allow(const std::string& rules) const {
    server.call(words_of("ACL SETUSER app on >secret resetchannels " + rules));
  }

  /// Has a waiter ask several times before its turn comes, twice over.
  void expect_polling(const Client& client) const {
    for (int round = 0; round < 2; ++round) {
      Lock holder{client, "job", kLong};
      const auto before = server.calls("pttl");
      auto waiter = wait_for(client, "job");
      EXPECT_EVENTUALLY(server.calls("pttl") >= before + 3);
      EXPECT_TRUE(holder.extend(2h));
      EXPECT_EQ(holder.release(), ReleaseResult::released);
      EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
    }
    EXPECT_THAT(server.keys(), testing::IsEmpty());
  }

  RedisServer server{{.password = "secret0"}};
  const std::string url = "redis://app:secret@" + server.address();
  const ClientOptions app = patient({.prefix = "app:"});
  Warnings warnings;
};

TEST_F(Acl, WrongLoginsAreDeniedAndSayWhy) {
  allow("~* &* +@all");
  const auto as = [&](const std::string& login) {
    return locking(Client{"redis://" + login + server.address(), app});
  };
  EXPECT_NO_THROW(as("app:secret@")());
  EXPECT_TRUE(fails(Errc::denied, "needs a password", as("")));
  EXPECT_TRUE(fails(Errc::denied, "user name and password", as("app:secret2@")));
  EXPECT_TRUE(fails(Errc::denied, "user name and password", as("nobody:secret@")));
  allow("off");
  EXPECT_TRUE(fails(Errc::denied, "user name and password", as("app:secret@")));
}

TEST_F(Acl, ADeniedKeyIsNeitherBusyNorAReasonToPoll) {
  allow("~other:* &* +@all");
  {
    const Client client{url, warnings.listen(app)};
    EXPECT_TRUE(fails(Errc::denied, "ACL", locking(client)));
    EXPECT_TRUE(fails(Errc::denied, "ACL", locking(client, Resource::shared("job"))));
  }
  EXPECT_THAT(warnings.of(Kind::polling), testing::IsEmpty());
}

TEST_F(Acl, UserWithAppKeysNoChannelsAndNothingDangerousLocksWaitsAndReleases) {
  allow("~app:* +@all -@dangerous");
  expect_polling(Client{url, warnings.listen(app)});
  EXPECT_THAT(warnings.of(Kind::polling), testing::ElementsAre(testing::HasSubstr("channel")));
  EXPECT_EQ(warnings.of(Kind::unprotected).size(), 1U);
  EXPECT_EQ(warnings.size(), 2U);
}

TEST_F(Acl, UserDeniedSideKeysPollsWithOneWarning) {
  allow("~app:job &* +@all");
  expect_polling(Client{url, warnings.listen(app)});
  EXPECT_THAT(warnings.of(Kind::polling), testing::ElementsAre(testing::HasSubstr("queue")));
  EXPECT_EQ(warnings.of(Kind::unprotected).size(), 1U);
  EXPECT_EQ(warnings.size(), 2U);
}

TEST_F(Acl, UserDeniedBothPollsWithOneWarning) {
  allow("~app:job +@all");
  expect_polling(Client{url, warnings.listen(app)});
  EXPECT_EQ(warnings.of(Kind::polling).size(), 1U);
  EXPECT_EQ(warnings.of(Kind::unprotected).size(), 1U);
  EXPECT_EQ(warnings.size(), 2U);
}

TEST_F(Acl, FencesAndReadersAreDeniedWithoutSideKeys) {
  allow("~app:job &* +@all");
  const Client client{url, app};
  EXPECT_TRUE(fails(Errc::denied, "ACL", locking(client, "job", kFenced)));
  EXPECT_TRUE(fails(Errc::denied, "ACL", locking(client, Resource::shared("job"))));
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Acl, AHolderThatMayNotPublishStillHandsOver) {
  allow("~app:* +@all");
  const Client full{server.url(), app};
  Lock holder{Client{url, app}, "job", kLong};
  auto waiter = wait_for(full, "job");
  ASSERT_EVENTUALLY(latchkey::inspect(full, "job").waiters == 1);
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(Acl, UserWhoseScriptsMayNotPublishPollsWithOneWarning) {
  allow("~app:* &* +@all -publish");
  const Client client{url, warnings.listen(app)};
  Lock holder{client, "job", kLong};
  auto waiter = wait_for(client, "job");
  EXPECT_EVENTUALLY(warnings.size() == 1);
  EXPECT_EVENTUALLY(latchkey::inspect(client, "job").waiters == 0) << "it has left the queue";
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
  expect_polling(client);
  EXPECT_THAT(warnings.of(Kind::polling), testing::ElementsAre(testing::HasSubstr("publish")));
}

TEST_F(Acl, TheDocumentedLineCoversEveryKindOfLockAndHasNothingToSpare) {
  const support::Command line = documented_acl();
  server.call(line);
  server.call({"CONFIG", "RESETSTAT"});
  const Client client{url, app};
  const Client observer{server.url(), app};
  client.ping();
  expect_every_hand_over(client, observer, "job");
  EXPECT_THAT(denials(server), testing::IsEmpty());

  for (const std::string& rule : line) {
    // These are for replicas and for Cluster.
    if (rule[0] != '+' || rule == "+wait" || rule == "+asking" || rule == "+cluster|slots")
      continue;
    EXPECT_GT(server.calls(rule.substr(1)), 0) << rule;
  }
}

TEST_F(Acl, TheDocumentedLineCoversTheRecipes) {
  server.call(documented_acl());
  expect_recipes_work(Client{url, app});
}

TEST_F(Acl, EachOptionalFeatureNeedsWhatTheManualAdds) {
  const auto needs = [&](const std::string& rules, const std::function<void()>& use) {
    SCOPED_TRACE(rules);
    EXPECT_THAT(support::read_file(MANUAL), testing::HasSubstr("| `" + rules + "` |"));
    server.call({"ACL", "DELUSER", "app"});
    server.call(documented_acl());
    EXPECT_TRUE(fails(Errc::denied, "ACL", use));
    server.call(words_of("ACL SETUSER app " + rules));
    EXPECT_NO_THROW(use());
  };
  needs("+select", [&] { locking(Client{url + "/1", app})(); });
  needs("+hmget +hset", [&] {
    const Client client{url, app};
    latchkey::fenced_set(client, "stock", "1", 1);
    latchkey::fenced_get(client, "stock", 1);
  });
}

TEST_F(Acl, InspectShowsTheQueueAndTheReadersWithTheSmallestAcl) {
  server.call(documented_acl());
  const Client client{url, app};
  const Lock reader{client, Resource::shared("job"), kLong};
  EXPECT_EQ(latchkey::inspect(client, "job").kind, latchkey::LockInfo::Kind::shared);
  EXPECT_EQ(latchkey::inspect(client, "job").holders.size(), 1U);
  expect_hand_over(client, "other");
}

TEST_F(Acl, TheCredentialsCallbackFollowsARotatingPassword) {
  allow("~* &* +@all");
  std::atomic<int> version = 0;
  std::atomic<int> asked = 0;
  const auto credentials = [&] {
    ++asked;
    return latchkey::Credentials{"app", "secret" + std::string(std::size_t(version), 'x')};
  };
  const Client client{"redis://" + server.address(), patient({.credentials = credentials})};
  Lock lock{client, "job", kLong};
  EXPECT_TRUE(is_busy(client, "job"));
  EXPECT_EQ(asked, 1) << "it is asked for each connection, not for each request";

  version = 1;
  allow("resetpass >secretx &*");
  server.call({"CLIENT", "KILL", "USER", "app"});
  EXPECT_TRUE(lock.extend(2h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  expect_hand_over(client);
}

TEST_F(Acl, ACredentialsCallbackThatThrowsIsAskedAgain) {
  std::atomic<int> asked = 0;
  const auto credentials = [&] {
    if (++asked < 3) throw std::runtime_error{"the vault is sealed"};
    return latchkey::Credentials{.password = "secret0"};
  };
  EXPECT_FALSE(
      is_busy(Client{"redis://" + server.address(), patient({.credentials = credentials})}, "job"));
  EXPECT_EQ(asked, 3);
}

TEST_F(Acl, DestroyingTheClientWaitsForTheCredentialsCallback) {
  std::atomic<bool> gave_up = false;
  std::atomic<bool> returned = false;
  const auto credentials = [&] {
    EXPECT_EVENTUALLY(gave_up.load());
    std::this_thread::sleep_for(50ms);  // Longer than a destructor that doesn't wait.
    returned = true;
    return latchkey::Credentials{};
  };
  {
    const Client client{"redis://" + server.address(), {.timeout = 2s, .credentials = credentials}};
    EXPECT_TRUE(fails(Errc::unavailable, "", [&] { client.ping(); }));
    gave_up = true;
  }
  EXPECT_TRUE(returned);
}

TEST_F(Acl, ACredentialsCallbackThatKeepsThrowingIsDenied) {
  const auto credentials = []() -> latchkey::Credentials { throw std::runtime_error{"sealed"}; };
  const Client client{"redis://" + server.address(), {.timeout = 1s, .credentials = credentials}};
  EXPECT_TRUE(fails(Errc::denied, "callback threw: sealed", locking(client)));
}

}  // namespace
}  // namespace redis_test

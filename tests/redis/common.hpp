#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <future>
#include <sstream>
#include <string>
#include <vector>

#include <latchkey/inspect.hpp>
#include <latchkey/lock.hpp>

#include "support/fake_server.hpp"
#include "support/outcomes.hpp"
#include "support/redis_server.hpp"

namespace redis_test {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::ClientOptions;
using latchkey::Errc;
using latchkey::Lock;
using latchkey::LockOptions;
using latchkey::ReleaseResult;
using latchkey::Resource;
using support::kPatience;
using support::RedisServer;
using Kind = latchkey::Event::Kind;

/// A lease that outlasts the test, so that a loss can't be put down to expiry or to a renewal.
inline const LockOptions kLong{.ttl = 1h};
inline const LockOptions kFenced{.ttl = 1h, .fencing = true};

/// Options whose timeout no loaded machine reaches.
inline ClientOptions patient(ClientOptions options = {}) {
  options.timeout = kPatience;
  return options;
}

/// A client's warnings. Declare it before the client.
class Warnings {
 public:
  ClientOptions listen(ClientOptions options = patient()) {
    options.on_event = events_.sink();
    return options;
  }

  std::vector<std::string> of(Kind kind) const {
    std::vector<std::string> messages;
    for (const auto& event : events_.of(kind)) messages.push_back(event.message);
    return messages;
  }

  std::size_t size() const {
    auto events = events_.all();
    return std::erase_if(events, std::mem_fn(&latchkey::Event::warning));
  }

 private:
  support::EventRecorder events_;
};

/// As support::fails_with, and the message has no password. All of those here contain "secret".
inline testing::AssertionResult fails(Errc code, const std::string& words,
                                      const std::function<void()>& call) {
  const auto error = support::error_from(call);
  if (error) {
    EXPECT_THAT(error->what(), testing::Not(testing::HasSubstr("secret")));
  }
  return support::fails_with(code, words, [&] {
    if (error) throw latchkey::Error{*error};
  });
}

inline std::function<void()> locking(const Client& client, const Resource& resource = "job",
                                     const LockOptions& options = {}) {
  return [=] { static_cast<void>(Lock::try_acquire(client, resource, options)); };
}

inline bool is_busy(const Client& client, const Resource& resource,
                    const LockOptions& options = {}) {
  return !support::granted(Lock::try_acquire(client, resource, options));
}

/// Waits for the resource on another thread.
inline std::future<Lock> wait_for(const Client& client, const Resource& resource,
                                  const LockOptions& options = kLong) {
  return std::async(std::launch::async,
                    [=] { return Lock::try_acquire_for(client, resource, kPatience, options); });
}

/// Has a holder exclude a waiter, extend, and hand over through the queue that `observer` sees.
inline void expect_hand_over(const Client& client, const Client& observer, const std::string& name,
                             const Resource& first, const Resource& second,
                             const LockOptions& options = kLong) {
  Lock holder = Lock::try_acquire(client, first, options);
  ASSERT_TRUE(holder.held());
  EXPECT_TRUE(is_busy(client, second, options));
  auto waiter = wait_for(client, second, options);
  EXPECT_EVENTUALLY(latchkey::inspect(observer, name).waiters == 1);
  EXPECT_TRUE(holder.extend(options.ttl.value_or(std::chrono::seconds{30})));
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  Lock next = waiter.get();
  EXPECT_EQ(next.release(), ReleaseResult::released);
}

inline void expect_hand_over(const Client& client, const std::string& name = "job") {
  expect_hand_over(client, client, name, name, name);
}

/// The same with each kind of lock on each side, and with fences.
inline void expect_every_hand_over(const Client& client, const Client& observer,
                                   const std::string& name) {
  const Resource permit = Resource::permit(name, 1);
  expect_hand_over(client, observer, name, name, name);
  expect_hand_over(client, observer, name, name, Resource::shared(name), kFenced);
  expect_hand_over(client, observer, name, Resource::shared(name), name, kFenced);
  expect_hand_over(client, observer, name, permit, permit);
}

inline std::string on_the_wire(const support::Reply& reply) {
  using Type = support::Reply::Type;
  if (reply.is_nil()) return "$-1\r\n";
  if (reply.is_error()) return '-' + reply.text + "\r\n";
  if (reply.type == Type::integer) return ':' + std::to_string(reply.integer) + "\r\n";
  if (reply.type == Type::text) {
    return '$' + std::to_string(reply.text.size()) + "\r\n" + reply.text + "\r\n";
  }
  std::string bytes = '*' + std::to_string(reply.elements.size()) + "\r\n";
  for (const auto& element : reply.elements) bytes += on_the_wire(element);
  return bytes;
}

/// A server that sends whatever bytes `answer` makes of each request.
inline support::FakeServer answering(std::function<std::string(const support::Command&)> answer) {
  return support::FakeServer{[answer = std::move(answer)](const support::Fd& client) {
    support::RedisConnection requests{support::Fd{dup(client.get())}};
    for (auto words = requests.receive().texts(); !words.empty();
         words = requests.receive().texts()) {
      support::send_all(client, answer(words));
    }
  }};
}

inline support::Command words_of(const std::string& line) {
  support::Command words;
  std::istringstream stream{line};
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

/// The manual's smallest ACL: the user "app", with the password "secret", for the prefix "app:".
inline support::Command documented_acl() {
  const std::string page = support::read_file(MANUAL);
  const std::size_t start = page.find("\nACL SETUSER ");
  if (start == std::string::npos) throw std::runtime_error{MANUAL " has no ACL SETUSER line"};
  return words_of(page.substr(start, page.find('\n', start + 1) - start));
}

/// What the server has denied, also inside scripts that went on regardless.
inline std::vector<std::string> denials(const RedisServer& server) {
  std::vector<std::string> objects;
  for (const auto& entry : server.call({"ACL", "LOG"}).elements) {
    const auto fields = entry.texts();
    objects.push_back(*std::next(std::find(fields.begin(), fields.end(), "object")));
  }
  return objects;
}

}  // namespace redis_test

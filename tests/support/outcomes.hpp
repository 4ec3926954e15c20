#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <latchkey/error.hpp>
#include <latchkey/event.hpp>

#include "support/gtest.hpp"

/// The expression throws latchkey::Error with this code: EXPECT_ERROR(denied, client.ping()).
#define EXPECT_ERROR(code, ...) EXPECT_ERROR_SAYING(code, "", __VA_ARGS__)
/// The same, and the message contains `text`.
#define EXPECT_ERROR_SAYING(code, text, ...)                      \
  EXPECT_TRUE(::support::fails_with(::latchkey::Errc::code, text, \
                                    [&] { static_cast<void>(__VA_ARGS__); }))

namespace support {

inline std::optional<latchkey::Error> error_from(const std::function<void()>& call) {
  try {
    call();
  } catch (const latchkey::Error& error) {
    return error;
  }
  return std::nullopt;
}

inline testing::AssertionResult fails_with(latchkey::Errc code, const std::string& text,
                                           const std::function<void()>& call) {
  const auto error = error_from(call);
  if (!error) return testing::AssertionFailure() << "nothing was thrown";
  const std::string message = error->what();
  if (error->code() == code && message.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "wanted " << make_error_code(code).message() << " saying \""
                                     << text << "\", got: " << message;
}

/// Collects a client's events. Thread-safe; declare it before the client.
class EventRecorder {
 public:
  using Kind = latchkey::Event::Kind;

  /// For ClientOptions::on_event.
  std::function<void(const latchkey::Event&)> sink() {
    return [this](const latchkey::Event& event) {
      const std::lock_guard guard{mutex_};
      events_.push_back(event);
    };
  }

  std::vector<latchkey::Event> all() const {
    const std::lock_guard guard{mutex_};
    return events_;
  }

  std::vector<latchkey::Event> of(Kind kind) const {
    auto events = all();
    std::erase_if(events, [kind](const latchkey::Event& event) { return event.kind != kind; });
    return events;
  }

  /// The kinds' names, in order.
  std::vector<std::string> kinds() const {
    std::vector<std::string> names;
    for (const latchkey::Event& event : all()) names.emplace_back(to_string(event.kind));
    return names;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<latchkey::Event> events_;
};

}  // namespace support

#pragma once

#include <exception>
#include <memory>

#include "client/process_runtime.hpp"

namespace latchkey::detail {

/// Carries a call from a user's thread into the loop, and its result back.
///
/// `start` runs in the loop and leads to `end`. The result is then read outside the loop: by the
/// blocked caller, or in `deliver` on a callback thread.
class Call {
 public:
  explicit Call(ClientState& client) : client_{client.shared_from_this()} {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  void run_blocking() {
    runtime_.run_until(completion_, [this] { start(); });
  }

  /// Returns at once. The call is destroyed on the callback thread.
  static void run_async(std::unique_ptr<Call> call) {
    call->async_ = true;
    const auto client = call->client_;  // The call may be gone before `run` returns.
    call->runtime_.loop().need_background();
    call->runtime_.loop().run([&call] { call.release()->start(); });
  }

 protected:
  virtual void start() = 0;
  virtual void deliver() = 0;

  void end() {
    if (!async_) return runtime_.loop().raise(completion_);
    runtime_.callbacks().post([this] {
      const std::unique_ptr<Call> self{this};
      try {
        deliver();
      } catch (const std::exception& error) {
        client_->emit({.kind = Event::Kind::callback_threw, .message = printable(error.what())});
      } catch (...) {
        client_->emit({.kind = Event::Kind::callback_threw, .message = "not a std::exception"});
      }
    });
  }

  const std::shared_ptr<ClientState> client_;
  ProcessRuntime& runtime_ = client_->runtime();
  Engine& engine_ = runtime_.engine();

 private:
  Completion completion_;
  bool async_ = false;
};

}  // namespace latchkey::detail

#pragma once

#include <functional>
#include <optional>
#include <utility>

#include <latchkey/detail/engine.hpp>

namespace latchkey::detail {

/// Sends one request until it is answered, refused or out of time. A fault in the result has
/// `may_have_run` set if any copy may have.
template <class T>
class Query final : public Operation {
 public:
  using Send = std::function<void(Done<T>)>;

  Query(Engine& engine, Send send, Done<T> done)
      : Operation{engine}, send_{std::move(send)}, done_{std::move(done)} {}

  void start() {
    deadline_ = now() + engine().timeout();
    on_timer();
  }

 private:
  void on_timer() {
    if (now() >= deadline_) return fail(timed_out(last_fault_, engine().timeout()));
    in_flight_ = true;
    timer_.set(deadline_);
    send_([this](Result<T> result) { on_result(std::move(result)); });
  }

  void on_result(Result<T> result) {
    in_flight_ = false;
    if (!done_) return retire();
    Fault* fault = std::get_if<Fault>(&result);
    if (fault == nullptr) return finish(std::move(result));
    doubt_ = doubt_ || fault->may_have_run;
    if (!fault->transient) return fail(std::move(*fault));
    last_fault_ = std::move(*fault);
    timer_.set(std::min(deadline_, now() + backoff_.next()));
  }

  void fail(Fault fault) {
    fault.may_have_run = doubt_ || in_flight_;
    finish(std::move(fault));
  }

  void finish(Result<T> result) {
    timer_.cancel();
    if (!in_flight_) retire();
    std::exchange(done_, nullptr)(std::move(result));
  }

  Send send_;
  Done<T> done_;
  Timer timer_{engine().scheduler(), [this] { on_timer(); }};
  Time deadline_{};
  Backoff backoff_;
  std::optional<Fault> last_fault_;
  bool in_flight_ = false;
  bool doubt_ = false;
};

}  // namespace latchkey::detail

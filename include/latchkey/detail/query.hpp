#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include <latchkey/detail/engine.hpp>
#include <latchkey/detail/retry.hpp>

namespace latchkey::detail {

/// Sends one request until it is answered, or no longer worth retrying. `done`, which may be empty,
/// is called by `report_by`. A fault in the result has `may_have_run` set if any copy may have.
///
///   State        Event                                   Next
///   in_flight    an answer, or a fault not worth a retry ended
///   in_flight    any other fault                         backing_off
///   in_flight    `report_by` passes                      in_flight: reports a timeout
///   backing_off  the pause ends                          in_flight
///   backing_off  `report_by` passes                      ended, unless still worth a retry
template <class T>
class Query : public Operation {
 public:
  using Send = std::function<void(Done<T>)>;

  Query(Engine& engine, Send send, Time report_by, Done<T> done)
      : Operation{engine},
        send_{std::move(send)},
        report_by_{done ? report_by : never},
        done_{std::move(done)} {}

  void start() {
    state_ = State::in_flight;
    timer_.set(report_by_);
    send_([this](Result<T> result) {
      Fault* fault = std::get_if<Fault>(&result);
      fault != nullptr ? on_fault(std::move(*fault)) : finish(on_answer(std::move(result)));
    });
  }

 protected:
  [[nodiscard]] bool awaited() const { return done_ != nullptr; }
  [[nodiscard]] const Retry& retry() const { return retry_; }

  [[nodiscard]] virtual bool worth_retrying(const Fault& fault) const {
    return fault.transient && awaited();
  }
  virtual Result<T> on_answer(Result<T> answer) { return answer; }

 private:
  enum class State { in_flight, backing_off };

  void on_fault(Fault fault) {
    state_ = State::backing_off;
    retry_at_ = now() + retry_.failed(std::move(fault));
    if (!worth_retrying(retry_.fault())) return finish(retry_.fault());
    if (!retry_.fault().transient) report(retry_.fault());
    timer_.set(std::min(retry_at_, report_by_));
  }

  void on_timer() {
    if (now() < report_by_) return start();
    Fault fault = retry_.timed_out(engine().timeout());
    fault.may_have_run = retry_.may_have_run() || state_ == State::in_flight;
    report(std::move(fault));
    if (state_ == State::in_flight) return;
    worth_retrying(retry_.fault()) ? timer_.set(retry_at_) : retire();
  }

  void report(Result<T> result) {
    report_by_ = never;
    if (done_) std::exchange(done_, nullptr)(std::move(result));
  }

  void finish(Result<T> result) {
    timer_.cancel();
    retire();
    report(std::move(result));
  }

  Send send_;
  Time report_by_;
  Done<T> done_;
  State state_ = State::in_flight;
  Time retry_at_ = never;
  Retry retry_;
  Timer timer_{engine().scheduler(), [this] { on_timer(); }};
};

}  // namespace latchkey::detail

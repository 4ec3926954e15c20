#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include <latchkey/detail/base/retry.hpp>
#include <latchkey/detail/lock/engine.hpp>

namespace latchkey::detail {

/// Sends one request until it is answered, or no longer worth retrying. `done`, which may be empty,
/// is called by `report_by`; the tries go on unheard until `give_up_at`. A fault in the result has
/// `may_have_run` set if any copy may have.
///
///   State        Event                                   Next
///   queued       admitted                                in_flight
///   in_flight    an answer, or a fault not worth a retry ended
///   in_flight    any other fault                         backing_off
///   backing_off  the pause ends                          queued
///   any          `report_by` passes                      the same: reports a timeout
///   any          it has reported, and `give_up_at` has   ended, once no request is in flight
///                passed
template <class T>
class Query : public Operation {
 public:
  using Send = std::function<void(Done<T>)>;

  Query(Engine& engine, Send send, Time report_by, Done<T> done, Time give_up_at = {})
      : Operation{engine},
        send_{std::move(send)},
        report_by_{done ? report_by : never},
        give_up_at_{give_up_at},
        done_{std::move(done)} {}

  void start() {
    state_ = State::queued;
    set_next_timer();
    engine().admission_for(claim(), priority()).enter(*this, priority(), rank(), retry_.failing());
  }

 protected:
  [[nodiscard]] const Retry& retry() const { return retry_; }

  /// The claim that the request is about, if any.
  [[nodiscard]] virtual const Claim* claim() const { return nullptr; }
  [[nodiscard]] virtual Priority priority() const { return Priority::new_call; }
  [[nodiscard]] virtual Admission::Rank rank() const { return engine().next_rank(); }
  [[nodiscard]] virtual bool may_pass(const Fault& fault) const { return fault.transient; }
  virtual Result<T> on_answer(Result<T> answer) { return answer; }
  /// It sends nothing more.
  virtual void on_end() {}

 private:
  enum class State { queued, in_flight, backing_off };

  [[nodiscard]] bool wanted() const { return done_ != nullptr || now() < give_up_at_; }

  void on_admitted() override {
    state_ = State::in_flight;
    if (!done_) set_timer(never);
    send_([this, sent = now()](Result<T> result) {
      leave_admission();
      if (Fault* fault = std::get_if<Fault>(&result)) return on_fault(std::move(*fault));
      admission()->note_answer(sent, now());
      finish(on_answer(std::move(result)));
    });
  }

  void on_fault(Fault fault) {
    admission()->note_fault(fault);
    state_ = State::backing_off;
    retry_at_ = now() + engine().scheduler().jitter(retry_.failed(std::move(fault)));
    if (!may_pass(retry_.fault()) || !wanted()) return finish(retry_.fault());
    if (!retry_.fault().transient) report(retry_.fault());
    set_next_timer();
  }

  void on_timer() override {
    if (now() >= report_by_) {
      const bool never_sent = state_ == State::queued && !retry_.failing();
      Fault fault = never_sent ? admission()->why_not_sent() : retry_.timed_out(engine().timeout());
      fault.may_have_run = retry_.may_have_run() || state_ == State::in_flight;
      report(std::move(fault));
    }
    if (state_ == State::in_flight) return;
    if (!wanted()) return finish(Fault{});
    if (state_ == State::backing_off && now() >= retry_at_) return start();
    set_next_timer();
  }

  void set_next_timer() {
    const Time limit = done_ ? report_by_ : give_up_at_;
    set_timer(state_ == State::backing_off ? std::min(retry_at_, limit) : limit);
  }

  void report(Result<T> result) {
    report_by_ = never;
    if (done_) std::exchange(done_, nullptr)(std::move(result));
  }

  void finish(Result<T> result) {
    on_end();
    retire();
    report(std::move(result));
  }

  Send send_;
  Time report_by_;
  Time give_up_at_;
  Done<T> done_;
  State state_ = State::queued;
  Time retry_at_ = never;
  Retry retry_;
};

}  // namespace latchkey::detail

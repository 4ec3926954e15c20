#include "runtime/loop.hpp"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>

namespace latchkey::detail {

namespace {

/// Lets other threads at the mutex, and replies at the sockets, when very many timers are due.
constexpr int timers_per_turn = 512;
constexpr Duration longest_write_delay = Millis{1};

timespec to_timespec(Duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {seconds.count(), (duration - seconds).count()};
}

bool poll_for(std::vector<pollfd>& fds, Duration limit) {
  const timespec timeout = to_timespec(std::max(limit, Duration::zero()));
  return ppoll(fds.data(), fds.size(), &timeout, nullptr) > 0;
}

void drain(const Descriptor& counter) {
  eventfd_t count = 0;
  eventfd_read(counter.get(), &count);
}

}  // namespace

Loop::Loop(Duration spin)
    : spin_{spin},
      interrupt_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
      alarm_{timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK)} {
  if (!interrupt_ || !alarm_) {
    throw Error{Errc::unavailable, "cannot create a client: " + errno_text(errno)};
  }
}

void Loop::run(FunctionRef step) noexcept {
  Guard guard{mutex_};
  if (stopped_) return;
  step();
  leave(guard);
}

void Loop::run_until(Completion& signal, FunctionRef step, FunctionRef parting) noexcept {
  Guard guard{mutex_};
  step();
  while (!signal.raised && leading_) {
    Follower sleeper{signal};
    signal.sleeper = &sleeper;
    sleeper.index = sleepers_.size();
    sleepers_.push_back(&sleeper);
    leave(guard);
    sleeper.sleep(yields_);
    const bool last_to_wake = --waking_ == 0;
    if (!sleeper.heir && !(last_to_wake && has_writes_)) return;
    guard.lock();
    if (sleeper.heir) --heirs_;
  }
  if (!signal.raised) {
    leading_ = true;
    leaders_signal_ = &signal;
    for (catch_up(); !signal.raised;) turn(guard, true, spin_);
    leaders_signal_ = nullptr;
    leading_ = false;
  }
  parting();
  leave(guard);
}

void Loop::raise(Completion& signal) {
  signal.raised = true;
  if (signal.sleeper != nullptr) wake(*signal.sleeper);
  if (&signal == leaders_signal_) poll_outdated_ = true;
}

void Loop::turn(Guard& guard, bool block, Duration spin) {
  polled_.assign(1, {interrupt_.get(), POLLIN, 0});
  polled_ids_.assign(1, 0);
  for (const Watch* watch : watches_) {
    polled_.push_back({watch->fd_, watch->events_, 0});
    polled_ids_.push_back(watch->id_);
  }
  poll_outdated_ = false;
  const Time began = now();
  // While callers wake, writes may be deferred; expecting that saves being interrupted for it.
  const Time limit = std::min(write_by_, began + (waking_ > 0 ? longest_write_delay : forever));
  const Time until = polling_until_ = block ? std::min(next_timer(), limit) : began;
  unlock_and_wake(guard);

  bool ready = false;
  Time time = began;
  for (; !ready && time < std::min(began + spin, until); time = now()) {
    ready = poll_for(polled_, Duration::zero());
  }
  if (!ready) poll_for(polled_, until - time);

  guard.lock();
  dispatch();
}

void Loop::dispatch() {
  if (polled_.front().revents != 0) {
    drain(interrupt_);
    interrupted_ = false;
  }
  // Input comes before timers: after a pause, a reply that is here must not count as missing.
  for (std::size_t index = 1; index < polled_.size(); ++index) {
    if (polled_[index].revents == 0) continue;
    const auto found = std::find_if(watches_.begin(), watches_.end(), [&](const Watch* watch) {
      return watch->id_ == polled_ids_[index];
    });
    if (found != watches_.end()) (*found)->action_(polled_[index].revents);
  }
  const Time time = now();
  for (int fired = 0; fired < timers_per_turn && fire_timer(time);) ++fired;
  catch_up();
}

void Loop::defer_write(std::function<void()> write) {
  writes_.push_back(std::move(write));
}

void Loop::catch_up() {
  for (run_deferred(); !writes_.empty(); run_deferred()) {
    if (waking_ > 0) {
      if (write_by_ == never) write_by_ = now() + longest_write_delay;
      has_writes_ =
          true;  // Before the second look: the last caller to wake sees it, or we see that.
      if (waking_ > 0 && now() < write_by_) return;
    }
    has_writes_.store(false, std::memory_order_relaxed);
    write_by_ = never;
    for (auto& write : writes_) defer(std::move(write));
    writes_.clear();
  }
}

// Every exit from the loop comes through here, so that whatever is left has a thread to do it.
void Loop::leave(Guard& guard) {
  catch_up();
  if (leading_) {
    const bool outdated = poll_outdated_ || std::min(next_timer(), write_by_) < polling_until_;
    if (outdated && !std::exchange(interrupted_, true)) eventfd_write(interrupt_.get(), 1);
  } else if (heirs_ == 0 && !sleepers_.empty()) {
    ++heirs_;
    sleepers_.back()->heir = true;
    wake(*sleepers_.back());
  } else if (heirs_ == 0) {
    hand_to_background();
  }
  unlock_and_wake(guard);
}

void Loop::wake(Follower& sleeper) {
  sleepers_.back()->index = sleeper.index;
  sleepers_[sleeper.index] = sleepers_.back();
  sleepers_.pop_back();
  sleeper.signal.sleeper = nullptr;
  ++waking_;
  sleeper.next_to_wake = std::exchange(to_wake_, &sleeper);
}

void Loop::unlock_and_wake(Guard& guard) {
  Follower* sleeper = std::exchange(to_wake_, nullptr);
  const auto work = std::exchange(after_unlock_, {});
  guard.unlock();
  while (sleeper != nullptr) std::exchange(sleeper, sleeper->next_to_wake)->wake();
  for (const auto& each : work) each();
}

void Loop::hand_to_background() {
  const Time due = expects_input() ? Time{} : next_timer();
  // If no thread can be had, the work waits for the next caller.
  if (!has_background_ && (due == never || !start_background())) return;
  set_alarm(idle_set_outdated_ ? Time{} : due);
}

// Only ever earlier: a needless wake-up is cheaper than a system call for each lock.
void Loop::set_alarm(Time time) {
  if (time >= alarm_at_) return;
  alarm_at_ = time;
  const itimerspec setting{{}, to_timespec(std::max(time.time_since_epoch(), Duration{1}))};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Loop::need_background() {
  if (has_background_) return;
  const Guard guard{mutex_};
  if (!has_background_ && !start_background()) {
    throw Error{Errc::unavailable, "cannot start the client's background thread"};
  }
}

bool Loop::start_background() {
  background_ = spawn("latchkey-io", [this] { serve(); });
  has_background_ = background_.joinable();
  return has_background_;
}

void Loop::serve() {
  std::vector<pollfd> idle_set;
  bool hung_up = false;
  for (Guard guard{mutex_}; !stopped_; guard.lock()) {
    drain(alarm_);
    alarm_at_ = never;
    if (!leading_) {
      leading_ = true;
      do {
        turn(guard, expects_input(), Duration::zero());
      } while (!stopped_ && (expects_input() || next_timer() <= now()));
      leading_ = false;
      hung_up = false;
      if (stopped_) return;
    }

    // Idle, it listens for hang-ups but not for replies, which belong to their callers. A hang-up
    // that another leader has yet to handle would wake it for ever, so it waits for that one to go.
    idle_set.assign(1, {alarm_.get(), POLLIN, 0});
    idle_set_outdated_ = hung_up;
    if (!hung_up) {
      for (const Watch* watch : watches_) idle_set.push_back({watch->fd_, POLLRDHUP, 0});
    }
    leave(guard);
    poll_for(idle_set, forever);
    hung_up = std::any_of(idle_set.begin() + 1, idle_set.end(),
                          [](const pollfd& each) { return each.revents != 0; });
  }
}

bool Loop::offload(std::function<void()> work, std::function<void()> then) {
  std::thread thread = spawn("latchkey-lookup", [loop = shared_from_this(), work = std::move(work),
                                                 then = std::move(then)] {
    work();
    loop->run(then);
  });
  if (!thread.joinable()) return false;
  thread.detach();
  return true;
}

void Loop::stop() {
  Guard guard{mutex_};
  stopped_ = true;
  drop_deferred();
  writes_.clear();
  eventfd_write(interrupt_.get(), 1);
  set_alarm(Time{});
  guard.unlock();
  if (background_.joinable()) background_.join();
}

void Watch::set(int fd, short events) {
  if (fd == fd_ && events == events_) return;
  if (fd != fd_) {
    clear();
    fd_ = fd;
    id_ = ++loop_.last_watch_id_;
    loop_.watches_.push_back(this);
    loop_.idle_set_outdated_ = true;
  }
  events_ = events;
  loop_.poll_outdated_ = true;
}

void Watch::clear() {
  if (std::exchange(fd_, -1) < 0) return;
  std::erase(loop_.watches_, this);
  loop_.poll_outdated_ = true;
  loop_.idle_set_outdated_ = true;
}

}  // namespace latchkey::detail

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
/// How late a caller that leads may be before the background thread takes over.
constexpr Duration takeover_delay = Millis{5};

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

Loop::Poller::Poller() : event{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {}

void Loop::Poller::interrupt() {
  if (!std::exchange(interrupted, true)) eventfd_write(event.get(), 1);
}

Loop::Loop(Duration spin)
    : spin_{spin}, alarm_{timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK)} {
  if (!callers_poller_.event || !background_poller_.event || !alarm_) {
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
  while (!signal.raised) {
    if (leader_ == nullptr) {
      lead(guard, signal);
      continue;
    }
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
  parting();
  leave(guard);
}

// Until the call ends, or the background thread takes over.
void Loop::lead(Guard& guard, Completion& signal) {
  leader_ = &callers_poller_;
  leaders_signal_ = &signal;
  for (catch_up(); !signal.raised && !caller_stalled_;) turn(guard, callers_poller_, true, spin_);
  if (std::exchange(caller_stalled_, false)) {
    poll_outdated_ = true;  // The background thread may stop leading now.
  } else {
    leaders_signal_ = nullptr;
    leader_ = nullptr;
  }
}

void Loop::raise(Completion& signal) {
  signal.raised = true;
  if (signal.sleeper != nullptr) wake(*signal.sleeper);
  if (&signal == leaders_signal_) poll_outdated_ = true;
}

void Loop::turn(Guard& guard, Poller& poller, bool block, Duration spin) {
  poller.fds.assign(1, {poller.event.get(), POLLIN, 0});
  poller.watch_ids.assign(1, 0);
  for (const Watch* watch : watches_) {
    poller.fds.push_back({watch->fd_, watch->events_, 0});
    poller.watch_ids.push_back(watch->id_);
  }
  poll_outdated_ = false;
  const Time began = now();
  // While callers wake, writes may be deferred; expecting that saves being interrupted for it.
  const Time limit = std::min(write_by_, began + (waking_ > 0 ? longest_write_delay : forever));
  const Time until = polling_until_ = block ? std::min(next_timer(), limit) : began;
  if (caller_leads()) set_alarm(takeover_time());
  unlock_and_wake(guard);

  bool ready = false;
  Time time = began;
  for (; !ready && time < std::min(began + spin, until); time = now()) {
    ready = poll_for(poller.fds, Duration::zero());
  }
  if (!ready) poll_for(poller.fds, until - time);

  guard.lock();
  if (poller.fds.front().revents != 0) {
    drain(poller.event);
    poller.interrupted = false;
  }
  if (leader_ == &poller) dispatch(poller);
}

// A caller's thread may have a low priority or be held in a signal handler, and must not cost other
// threads their leases.
Time Loop::takeover_time() const {
  const Time due = std::min(next_timer(), hang_up_at_);
  return due == never ? never : due + takeover_delay;
}

void Loop::dispatch(const Poller& poller) {
  hang_up_at_ = never;
  // Input comes before timers: after a pause, a reply that is here must not count as missing.
  for (std::size_t index = 1; index < poller.fds.size(); ++index) {
    if (poller.fds[index].revents == 0) continue;
    const auto found = std::find_if(watches_.begin(), watches_.end(), [&](const Watch* watch) {
      return watch->id_ == poller.watch_ids[index];
    });
    if (found != watches_.end()) (*found)->action_(poller.fds[index].revents);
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
  if (leader_ != nullptr) {
    const bool outdated = poll_outdated_ || std::min(next_timer(), write_by_) < polling_until_;
    if (outdated) leader_->interrupt();
  } else if (heirs_ == 0 && !sleepers_.empty()) {
    ++heirs_;
    sleepers_.back()->heir = true;
    wake(*sleepers_.back());
  } else if (heirs_ == 0) {
    hand_to_background();
  }
  // Also for a follower that has been woken to lead, and may be slow to come.
  if (leader_ != &background_poller_) set_alarm(takeover_time());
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
  if (time >= alarm_at_ || !has_background_) return;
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
    if (caller_leads() && takeover_time() <= now()) {
      caller_stalled_ = true;
      callers_poller_.interrupt();
      leaders_signal_ = nullptr;
    }
    if (!caller_leads()) {
      leader_ = &background_poller_;
      const auto must_stay = [this] { return expects_input() || caller_stalled_; };
      do {
        turn(guard, background_poller_, must_stay(), Duration::zero());
      } while (!stopped_ && (must_stay() || next_timer() <= now()));
      leader_ = nullptr;
      hung_up = false;
      if (stopped_) return;
    } else if (hung_up) {
      hang_up_at_ = std::min(hang_up_at_, now());
      poll_outdated_ = true;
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
  background_poller_.interrupt();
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

#include "loop/loop.hpp"

#include <algorithm>
#include <cassert>

#include <latchkey/detail/base/thread.hpp>
#include <latchkey/error.hpp>

namespace latchkey::detail {

namespace {

/// When very many timers are due, other threads get the mutex and replies are read in between.
constexpr int timers_per_turn = 512;
constexpr Duration shortest_pause = Millis{500};
constexpr Duration longest_write_delay = Millis{1};
constexpr Duration longest_read_delay = Millis{4};
/// How late a caller that leads may be before the background thread takes over.
constexpr Duration takeover_delay = Millis{5};

}  // namespace

void Loop::run(FunctionRef step) noexcept {
  const DeferCancellation deferred;
  Guard guard{mutex_};
  if (stopped_) return;
  unhurried_until_ = {};
  step();
  leave(guard);
}

void Loop::run_unhurried(FunctionRef step) noexcept {
  const DeferCancellation deferred;
  Guard guard{mutex_};
  if (stopped_) return;
  // Not while asynchronous calls are under way, whose replies must not wait.
  if (unhurried_until_ != Time{} || !expects_input() || leader_ != &background_poller_)
    unhurried_until_ = now() + longest_read_delay;
  step();
  leave(guard);
}

void Loop::run_until(Completion& completion, FunctionRef step, FunctionRef on_exit) noexcept {
  const DeferCancellation deferred;
  Guard guard{mutex_};
  step();
  while (!completion.raised) {
    if (leader_ == nullptr) {
      lead(guard, completion);
      continue;
    }
    Follower follower{completion};
    completion.follower = &follower;
    follower.index = followers_.size();
    followers_.push_back(&follower);
    leave(guard);
    follower.sleep(yields_);
    const bool last_to_wake = --waking_ == 0;
    if (!follower.next_leader && !(last_to_wake && has_writes_)) return;
    guard.lock();
    if (follower.next_leader) --next_leaders_;
  }
  on_exit();
  leave(guard);
}

// Until the call ends, or the background thread takes over.
void Loop::lead(Guard& guard, Completion& completion) {
  leader_ = &callers_poller_;
  leaders_completion_ = &completion;
  for (run_pending(); !completion.raised && !caller_stalled_;)
    turn(guard, callers_poller_, true, spin_);
  if (std::exchange(caller_stalled_, false)) {
    poll_outdated_ = true;  // The background thread may stop leading now.
  } else {
    leaders_completion_ = nullptr;
    leader_ = nullptr;
  }
}

void Loop::raise(Completion& completion) {
  assert(in_loop());
  completion.raised = true;
  if (completion.follower != nullptr) wake(*completion.follower);
  if (&completion == leaders_completion_) poll_outdated_ = true;
}

void Loop::turn(Guard& guard, Poller& poller, bool block, Duration spin) {
  poller.fds.assign(1, {poller.wake.fd(), POLLIN, 0});
  poller.watch_ids.assign(1, 0);
  for (const Watch* watch : watches_) {
    poller.fds.push_back({watch->fd_, watch->events_, 0});
    poller.watch_ids.push_back(watch->id_);
  }
  poll_outdated_ = false;
  const Time began = now();
  note_time(began);
  // Followers that are waking may defer a write. Ending the poll by then saves them a system call.
  const Time limit = std::min(write_by_, began + (waking_ > 0 ? longest_write_delay : forever));
  const Time until = polling_until_ = block ? std::min(next_timer(), limit) : began;
  if (caller_leads()) set_alarm(takeover_time());
  unlock_and_wake(guard);

  bool ready = false;
  Time time = began;
  for (; !ready && time < std::min(began + spin, until); time = now()) {
    ready = platform::poll_for(poller.fds, Duration::zero());
  }
  if (!ready) platform::poll_for(poller.fds, until - time);

  guard.lock();
  if (poller.fds.front().revents != 0) poller.wake.reset();
  if (leader_ == &poller) dispatch(poller);
}

// A caller's thread may have a low priority or be held in a completion handler, and must not cost
// other threads their leases.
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
  note_time(time);
  for (int fired = 0; fired < timers_per_turn && fire_timer(time);) ++fired;
  run_pending();
}

void Loop::note_time(Time time) {
  if (time - shortest_pause > due_back_) last_pause_ = time;
  due_back_ = std::max(next_timer(), time);
}

void Loop::run_pending() {
  for (run_deferred(); !writes_.empty(); run_deferred()) {
    if (waking_ > 0) {
      if (write_by_ == never) write_by_ = now() + longest_write_delay;
      // Set before `waking_` is read again. So either the last follower to wake sees this and
      // writes, or this thread sees that none is left.
      has_writes_ = true;
      if (waking_ > 0 && now() < write_by_) return;
    }
    has_writes_.store(false, std::memory_order_relaxed);
    write_by_ = never;
    for (auto& write : writes_) defer(std::move(write));
    writes_.clear();
  }
}

// Every exit from the loop comes through here, so that some thread takes on the work that is left.
void Loop::leave(Guard& guard) {
  run_pending();
  note_time(now());
  if (leader_ != nullptr) {
    const bool outdated = poll_outdated_ || std::min(next_timer(), write_by_) < polling_until_;
    if (outdated) leader_->wake.raise();
  } else if (next_leaders_ == 0 && !followers_.empty()) {
    ++next_leaders_;
    followers_.back()->next_leader = true;
    wake(*followers_.back());
  } else if (next_leaders_ == 0) {
    hand_to_background();
  }
  // Also for a follower that has been woken to lead, and may be slow to come.
  if (leader_ != &background_poller_) set_alarm(takeover_time());
  unlock_and_wake(guard);
}

void Loop::wake(Follower& follower) {
  followers_.back()->index = follower.index;
  followers_[follower.index] = followers_.back();
  followers_.pop_back();
  follower.completion.follower = nullptr;
  ++waking_;
  follower.next_to_wake = std::exchange(to_wake_, &follower);
}

void Loop::unlock_and_wake(Guard& guard) {
  Follower* follower = std::exchange(to_wake_, nullptr);
  std::shared_ptr<UnlockedWork> work = std::move(after_unlock_);
  guard.unlock();
  while (follower != nullptr) std::exchange(follower, follower->next_to_wake)->semaphore.post();
  while (work) std::exchange(work, std::move(work->next_))->run();
}

void Loop::hand_to_background() {
  const Time due = expects_input() ? std::min(unhurried_until_, next_timer()) : next_timer();
  // If no thread can be had, the work waits for the next caller.
  if (!has_background_ && (due == never || !start_background())) return;
  set_alarm(idle_set_outdated_ ? Time{} : due);
}

void Loop::need_background() {
  if (has_background_) return;
  const Guard guard{mutex_};
  if (!has_background_ && !start_background()) {
    throw Error{Errc::unavailable, "cannot start the client's background thread"};
  }
}

bool Loop::start_background() {
  background_ = spawn("latchkey-io", [this] { run_background(); });
  has_background_ = background_.joinable();
  return has_background_;
}

void Loop::run_background() {
  std::vector<int> idle_set;
  bool hung_up = false;
  for (Guard guard{mutex_}; !stopped_; guard.lock()) {
    alarm_.reset();
    if (caller_leads() && takeover_time() <= now()) {
      caller_stalled_ = true;
      callers_poller_.wake.raise();
      leaders_completion_ = nullptr;
    }
    if (!caller_leads()) {
      leader_ = &background_poller_;
      const auto must_stay = [this] {
        return (expects_input() && now() >= unhurried_until_) || caller_stalled_;
      };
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

    // While idle it polls for hang-ups, but leaves replies to their callers. A hang-up that the
    // leader has yet to handle would end each poll at once, so then it polls only the alarm.
    idle_set.clear();
    idle_set_outdated_ = hung_up;
    if (!hung_up) {
      for (const Watch* watch : watches_) idle_set.push_back(watch->fd_);
    }
    leave(guard);
    hung_up = alarm_.wait(idle_set);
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
  background_poller_.wake.raise();
  set_alarm(Time{});
  guard.unlock();
  if (background_.joinable()) background_.join();
}

void Watch::set(int fd, short events) {
  assert(loop_.in_loop());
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

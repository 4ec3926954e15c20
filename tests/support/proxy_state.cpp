#include "support/proxy_state.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <cctype>
#include <csignal>

namespace support {
namespace {

constexpr std::size_t kHeadSize = 65536;
constexpr std::size_t kTailSize = 256;

pollfd interest(const Fd& socket, bool read, bool write) {
  const auto events = static_cast<short>((read ? POLLIN : 0) | (write ? POLLOUT : 0));
  // A hang-up is reported even when no event is asked for, and would spin the loop.
  return {events == 0 ? -1 : socket.get(), events, 0};
}

bool readable(const pollfd& polled) {
  return (polled.events & POLLIN) != 0 && (polled.revents & ~POLLOUT) != 0;
}

void poll_until(std::vector<pollfd>& polled, std::chrono::steady_clock::time_point deadline) {
  using namespace std::chrono_literals;
  const auto wait =
      std::clamp<std::chrono::nanoseconds>(deadline - std::chrono::steady_clock::now(), 0s, 1h);
  const timespec limit{wait / 1s, (wait % 1s).count()};
  ::ppoll(polled.data(), polled.size(), &limit, nullptr);
}

}  // namespace

bool detail::contains_ignoring_case(std::string_view bytes, std::string_view text) {
  const auto same = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  return text.empty() ||
         std::search(bytes.begin(), bytes.end(), text.begin(), text.end(), same) != bytes.end();
}

void FaultProxy::State::Link::close(Close how) {
  hang_up(client, how);
  hang_up(server);
  closed = true;
}

FaultProxy::State::State(int target)
    : wake_up{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
      listener{std::make_shared<Fd>(port.listen())},
      target_port{target},
      thread{[this] { run(); }} {}

FaultProxy::State::~State() {
  {
    const auto lock = change();
    stopping = true;
  }
  thread.join();
  if (listener) hang_up(*listener);
  for (Link& link : links) link.close(Close::fin);
}

std::unique_lock<std::mutex> FaultProxy::State::change() {
  std::unique_lock lock{mutex};
  ::eventfd_write(wake_up.get(), 1);
  return lock;
}

void FaultProxy::State::run() {
  // Signals that a test sends itself are meant for its own threads.
  sigset_t all;
  sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);

  std::vector<pollfd> polled;
  std::unique_lock lock{mutex};
  while (!stopping) {
    links.remove_if([](const Link& link) { return link.closed; });
    const auto listening = listener;
    polled = {{wake_up.get(), POLLIN, 0}, {listening ? listening->get() : -1, POLLIN, 0}};
    auto deadline = Clock::time_point::max();
    for (Link& link : links) deadline = std::min(deadline, advance(link, polled));

    lock.unlock();
    poll_until(polled, deadline);
    lock.lock();

    eventfd_t ignored = 0;
    if (readable(polled[0])) ::eventfd_read(wake_up.get(), &ignored);
    std::size_t index = 2;
    for (Link& link : links) {
      if (!link.closed && readable(polled[index + 1])) read_reply(link);
      if (!link.closed && readable(polled[index])) read_request(link);
      index += 2;
    }
    if (readable(polled[1]) && listening == listener) {
      if (Fd client = accept_from(*listening, Blocking::no)) {
        ++accepted;
        Link& link = links.emplace_back(
            Link{.client = std::move(client), .server = connect_tcp(target_port, Blocking::no)});
        if (!link.server) link.replies.end();
      }
    }
  }
}

FaultProxy::State::Clock::time_point FaultProxy::State::advance(Link& link,
                                                                std::vector<pollfd>& polled) const {
  if (link.rule && link.rule->released) {
    link.requests.resume();
    link.replies.resume();
    link.rule->fired = true;
    link.rule.reset();
  }
  const auto now = Clock::now();
  const bool forward = !swallowing && !holding_requests;
  const bool backward = !swallowing && !holding_replies;
  if (forward) link.requests.flush(link.server, now);
  if (backward) link.replies.flush(link.client, now);

  // The server sees the client's close only after its last request, and then closes in turn.
  if (forward && link.requests.ended() && link.requests.empty()) {
    ::shutdown(link.server.get(), SHUT_WR);
  }
  const bool silent = link.replies.discarding() && !link.requests.ended();
  if (backward && link.replies.ended() && link.replies.empty() && !silent) link.close(Close::fin);

  const auto request_due = forward ? link.requests.next_due() : Clock::time_point::max();
  const auto reply_due = backward ? link.replies.next_due() : Clock::time_point::max();
  polled.push_back(interest(link.client, !link.requests.ended(), reply_due <= now));
  polled.push_back(interest(link.server, !link.replies.ended(), request_due <= now));
  if (link.closed) return now;
  const auto timer = [&](Clock::time_point due) {
    return due > now ? due : Clock::time_point::max();
  };
  return std::min(timer(request_due), timer(reply_due));
}

void FaultProxy::State::read_request(Link& link) {
  std::string bytes = receive_some(link.client);
  if (bytes.empty()) return link.requests.end();
  request_bytes += bytes.size();
  link.head.append(bytes, 0, kHeadSize - link.head.size());
  if (swallowing || link.swallowed) {
    link.swallowed = true;
    return;
  }
  apply_rules(link, bytes);
  link.tail += bytes;
  link.tail.erase(0, link.tail.size() - std::min(link.tail.size(), kTailSize));
  link.requests.push(std::move(bytes), Clock::now() + delay);
}

void FaultProxy::State::apply_rules(Link& link, const std::string& bytes) {
  if (link.rule) return;
  const auto match = std::find_if(armed.begin(), armed.end(), [&](const auto& rule) {
    // The text may straddle two reads, but must end in this one.
    const auto overlap =
        std::min(link.tail.size(), std::max<std::size_t>(rule->text.size(), 1) - 1);
    return detail::contains_ignoring_case(link.tail.substr(link.tail.size() - overlap) + bytes,
                                          rule->text);
  });
  if (match == armed.end()) return;
  link.rule = *match;
  armed.erase(match);
  switch (link.rule->fault) {
    case Fault::drop_request:
      link.requests.discard();
      link.rule->fired = true;
      break;
    case Fault::hold_request:
      link.requests.suspend();
      link.rule->fired = true;
      break;
    case Fault::hold_reply:
      link.replies.suspend();
      break;
    case Fault::drop_reply:
    case Fault::close_before_reply:
      link.replies.discard();
      break;
  }
}

void FaultProxy::State::read_reply(Link& link) {
  std::string bytes = receive_some(link.server);
  if (bytes.empty()) return link.replies.end();
  if (swallowing || link.swallowed) {
    link.swallowed = true;
    return;
  }
  link.replies.push(std::move(bytes), Clock::now() + delay);
  if (!link.rule || link.rule->fired) return;
  link.rule->fired = true;
  if (link.rule->fault == Fault::close_before_reply) {
    // Only the client's side ends here, so that a delayed request still reaches the server.
    hang_up(link.client);
    link.requests.end();
  }
}

}  // namespace support

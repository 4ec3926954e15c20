#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <deque>
#include <string>

#include "support/socket.hpp"

namespace support::detail {

/// The bytes on their way in one direction of a FaultProxy connection.
class Pipe {
 public:
  using Clock = std::chrono::steady_clock;

  void push(std::string bytes, Clock::time_point due) {
    if (!discarding_) chunks_.push_back({std::move(bytes), due});
  }
  /// Bytes pushed from now on wait for resume(). Earlier ones still flow.
  void suspend() { chunks_.push_back({{}, Clock::time_point::max()}); }
  void resume() {
    std::erase_if(chunks_, [](const Chunk& chunk) { return chunk.bytes.empty(); });
  }
  /// Bytes pushed from now on are lost.
  void discard() { discarding_ = true; }
  bool discarding() const { return discarding_; }

  /// Records that the sender has closed.
  void end() { ended_ = true; }
  bool ended() const { return ended_; }
  bool empty() const { return chunks_.empty(); }
  std::size_t size() const {
    std::size_t total = 0;
    for (const Chunk& chunk : chunks_) total += chunk.bytes.size();
    return total;
  }
  Clock::time_point next_due() const {
    return chunks_.empty() ? Clock::time_point::max() : chunks_.front().due;
  }

  /// Sends what is due, as far as the non-blocking `receiver` takes it.
  void flush(const Fd& receiver, Clock::time_point now) {
    while (next_due() <= now) {
      std::string& bytes = chunks_.front().bytes;
      const auto sent = ::send(receiver.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
      // After any other failure the receiver is gone, which reading from it will show.
      bytes.erase(0, sent < 0 ? bytes.size() : static_cast<std::size_t>(sent));
      if (bytes.empty()) chunks_.pop_front();
    }
  }

 private:
  struct Chunk {
    std::string bytes;
    Clock::time_point due;
  };

  std::deque<Chunk> chunks_;
  bool discarding_ = false;
  bool ended_ = false;
};

}  // namespace support::detail

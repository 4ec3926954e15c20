#include "net/stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <utility>

#include "net/buffer.hpp"
#include "platform/close_on_fork.hpp"
#include "platform/platform.hpp"

namespace latchkey::detail {
namespace {

Fault cannot_connect(int error) {
  return outage("cannot connect: " + errno_text(error));
}

}  // namespace

/// `send` is called without the loop's mutex. A server on this machine can preempt the sender as it
/// wakes, and every other caller would wait for the mutex meanwhile.
struct Stream::Socket final : UnlockedWork {
  Socket(Descriptor descriptor, Loop& its_loop, Watch& its_watch)
      : fd{std::move(descriptor)}, loop{its_loop}, watch{&its_watch} {}

  void run() override {
    if (send_some()) return;
    loop.run([this] {
      if (watch != nullptr) watch->set(fd.get(), POLLIN | POLLOUT);
    });
  }

  /// Ends `sending`. False if anything is left to send.
  bool send_some() {
    const ssize_t count = send(fd.get(), bytes.data() + sent, bytes.size() - sent, MSG_NOSIGNAL);
    if (count >= 0) {
      sent += static_cast<std::size_t>(count);
    } else if (errno != EAGAIN && errno != EINTR) {
      // Reading reports it, after whatever the server said before it closed.
      shutdown(fd.get(), SHUT_RDWR);
      sent = bytes.size();
    }
    if (sent >= bytes.size() / 2) bytes.erase(0, std::exchange(sent, 0));
    shrink(bytes);
    const bool all_sent = bytes.empty();
    sending = false;
    return !more_to_send.exchange(false) && all_sent;
  }

  const Descriptor fd;
  const CloseOnFork close_on_fork{fd.get()};
  Loop& loop;
  Watch* watch;                      ///< Used in the loop. Null once the stream has closed.
  std::atomic<bool> sending{false};  ///< While set, the rest belongs to the sending thread.
  std::atomic<bool> more_to_send{false};
  std::string bytes;
  std::size_t sent = 0;
};

void Stream::open(const Address& address, std::unique_ptr<TlsSession> tls) {
  tls_ = std::move(tls);
  Descriptor socket = platform::open_socket(address.storage.ss_family);
  const auto* target = reinterpret_cast<const sockaddr*>(&address.storage);
  if (!socket || (connect(socket.get(), target, address.size) != 0 && errno != EINPROGRESS)) {
    return owner_.on_failure(cannot_connect(errno));
  }
  if (address.storage.ss_family != AF_UNIX) {
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    // Keeps an idle connection in NAT tables, so that the next lock doesn't time out on it.
    keep_alive(socket);
  }
  socket_ = std::make_shared<Socket>(std::move(socket), loop_, watch_);
  watch_.set(socket_->fd.get(), POLLOUT);
}

void Stream::on_ready(int events) {
  if (!connected_) {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(socket_->fd.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) return owner_.on_failure(cannot_connect(error));
    connected_ = true;
  }
  if ((events & POLLOUT) != 0) flush();
  if ((events & ~POLLOUT) != 0 && connected_) read();
}

// A large reply is read in several pieces, with no poll in between.
void Stream::read() {
  constexpr int most_pieces = 16;
  std::array<char, 16384> buffer;  // NOLINT(*-member-init): written before it is read.
  const std::shared_ptr<Socket> socket =
      socket_;  // The owner may close the stream, or open another.
  for (int piece = 0; piece < most_pieces && socket == socket_; ++piece) {
    const ssize_t count = recv(socket->fd.get(), buffer.data(), buffer.size(), 0);
    if (count == 0) return owner_.on_failure(outage("the server closed the connection"));
    if (count < 0) {
      if (errno == EAGAIN || errno == EINTR) return;
      return owner_.on_failure(outage("the connection broke: " + errno_text(errno)));
    }
    deliver({buffer.data(), static_cast<std::size_t>(count)});
    if (std::cmp_less(count, buffer.size())) return;
  }
}

void Stream::deliver(std::string_view bytes) {
  if (!tls_) return owner_.on_bytes(bytes);

  std::string plain;
  std::optional<Fault> fault = tls_->decrypt(bytes, plain);
  if (!plain.empty()) owner_.on_bytes(plain);
  if (fault && connected_) return owner_.on_failure(std::move(*fault));
  if (plain.empty()) flush();  // It was a step of the TLS handshake, which may need a reply.
}

void Stream::flush() {
  if (!connected_) return;
  if (tls_) {
    if (auto fault = tls_->encrypt(plain_out_, out_)) return owner_.on_failure(std::move(*fault));
    shrink(plain_out_);
  }
  watch_.set(socket_->fd.get(), POLLIN);
  if (socket_->sending) {
    // Set the flag, then test again: either the sender sees the flag, or it has finished by now.
    socket_->more_to_send = true;
    if (socket_->sending) return;
  }
  socket_->bytes.empty() ? socket_->bytes.swap(out_)
                         : static_cast<void>(socket_->bytes.append(out_));
  out_.clear();
  shrink(out_);
  if (socket_->bytes.empty()) return;

  socket_->sending = true;
  loop_.after_unlock(socket_);
}

void Stream::close() {
  connected_ = false;
  watch_.clear();
  if (socket_) {
    socket_->watch = nullptr;
    // Closing is not enough while a thread in poll, or a child process, still refers to the socket.
    shutdown(socket_->fd.get(), SHUT_RDWR);
  }
  socket_.reset();
  tls_.reset();
  std::string{}.swap(plain_out_);
  std::string{}.swap(out_);
}

}  // namespace latchkey::detail

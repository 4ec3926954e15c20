#include "net/stream.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

namespace latchkey::detail {
namespace {

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

}  // namespace

/// Sending happens outside the loop: it wakes the server, which may take this very core, and every
/// other caller would wait at the mutex meanwhile.
struct Stream::Socket {
  explicit Socket(Descriptor descriptor) : fd{std::move(descriptor)} {}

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
    const bool all_sent = bytes.empty();
    sending = false;
    return !more_to_send.exchange(false) && all_sent;
  }

  const Descriptor fd;
  std::atomic<bool> sending{false};  ///< While set, the rest belongs to the sending thread.
  std::atomic<bool> more_to_send{false};
  std::string bytes;
  std::size_t sent = 0;
};

void Stream::open(std::vector<Address> addresses, std::unique_ptr<TlsSession> tls,
                  Duration timeout) {
  untried_.assign(addresses.rbegin(), addresses.rend());
  time_per_address_ = timeout / static_cast<Duration::rep>(untried_.size() + 1);
  tls_ = std::move(tls);
  try_next_address(0);
}

void Stream::try_next_address(int last_error) {
  close_socket();
  while (!untried_.empty()) {
    const Address address = untried_.back();
    untried_.pop_back();
    Descriptor socket{
        ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    const auto* target = reinterpret_cast<const sockaddr*>(&address.storage);
    if (!socket || (connect(socket.get(), target, address.size) != 0 && errno != EINPROGRESS)) {
      last_error = errno;
      continue;
    }
    if (address.storage.ss_family != AF_UNIX) {
      set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
      // Keeps an idle connection in NAT tables, so that the next lock doesn't time out on it.
      set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
      set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);
      set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
      set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
    }
    socket_ = std::make_shared<Socket>(std::move(socket));
    watch_.set(socket_->fd.get(), POLLOUT);
    if (!untried_.empty()) address_timer_.set(loop_.now() + time_per_address_);
    return;
  }
  owner_.on_failure(outage("cannot connect: " + errno_text(last_error)));
}

void Stream::on_ready(int events) {
  if (!connected_) {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(socket_->fd.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) return try_next_address(error);
    connected_ = true;
    address_timer_.cancel();
  }
  if ((events & POLLOUT) != 0) flush();
  if ((events & ~POLLOUT) != 0 && connected_) read();
}

void Stream::read() {
  std::array<char, 16384> buffer;  // NOLINT(*-member-init): written before it is read.
  const ssize_t count = recv(socket_->fd.get(), buffer.data(), buffer.size(), 0);
  if (count == 0) return owner_.on_failure(outage("the server closed the connection"));
  if (count < 0) {
    if (errno == EAGAIN || errno == EINTR) return;
    return owner_.on_failure(outage("the connection broke: " + errno_text(errno)));
  }
  const std::string_view bytes{buffer.data(), static_cast<std::size_t>(count)};
  if (!tls_) return owner_.on_bytes(bytes);

  std::string plain;
  std::optional<Fault> fault = tls_->decrypt(bytes, plain);
  owner_.on_bytes(plain);
  if (fault && connected_) owner_.on_failure(std::move(*fault));
}

void Stream::flush() {
  if (!connected_) return;
  if (tls_) {
    if (auto fault = tls_->encrypt(plain_out_, out_)) return owner_.on_failure(std::move(*fault));
  }
  watch_.set(socket_->fd.get(), POLLIN);
  if (socket_->sending) {
    socket_->more_to_send = true;  // Before the second look: the sender sees it, or we see that.
    if (socket_->sending) return;
  }
  socket_->bytes.empty() ? socket_->bytes.swap(out_)
                         : static_cast<void>(socket_->bytes.append(out_));
  out_.clear();
  if (socket_->bytes.empty()) return;

  socket_->sending = true;
  loop_.after_unlock([this, &loop = loop_, socket = socket_] {
    if (socket->send_some()) return;
    loop.run([&] {
      if (socket == socket_) watch_.set(socket->fd.get(), POLLIN | POLLOUT);
    });
  });
}

void Stream::close() {
  close_socket();
  tls_.reset();
  plain_out_ = {};
  out_ = {};
}

void Stream::close_socket() {
  connected_ = false;
  address_timer_.cancel();
  watch_.clear();
  // Closing is not enough while a forked child, or a thread in poll, still refers to the socket.
  if (socket_) shutdown(socket_->fd.get(), SHUT_RDWR);
  socket_.reset();
}

}  // namespace latchkey::detail

#include "etcd/http.hpp"

#include <algorithm>
#include <array>

#include "etcd/curl_guest.hpp"

namespace latchkey::detail::etcd {
namespace {

constexpr std::size_t max_response_size = std::size_t{16} * 1024 * 1024;
constexpr long max_cached_connections = 128;

using StringList = std::unique_ptr<curl_slist, void (*)(curl_slist*)>;

StringList list_of(std::initializer_list<const char*> strings) {
  StringList list{nullptr, curl_slist_free_all};
  for (const char* string : strings) {
    curl_slist* head = curl_slist_append(list.get(), string);
    if (head == nullptr) return {nullptr, curl_slist_free_all};
    if (!list) list.reset(head);
  }
  return list;
}

void set_tls(CURL* handle, const TlsOptions& tls) {
  curl_easy_setopt(handle, CURLOPT_SSLVERSION, static_cast<long>(CURL_SSLVERSION_TLSv1_2));
  curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, tls.verify ? 1L : 0L);
  curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, tls.verify ? 2L : 0L);
  if (!tls.ca_file.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, tls.ca_file.c_str());
    curl_easy_setopt(handle, CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  if (!tls.cert_file.empty()) curl_easy_setopt(handle, CURLOPT_SSLCERT, tls.cert_file.c_str());
  if (!tls.key_file.empty()) curl_easy_setopt(handle, CURLOPT_SSLKEY, tls.key_file.c_str());
  curl_easy_setopt(handle, CURLOPT_KEYPASSWD, "");  // Or OpenSSL would ask at the terminal.
}

}  // namespace

struct Http::Transfer {
  Http& http;
  Id id;
  Post post;
  Time deadline;
  Handle handle;
  StringList headers{nullptr, curl_slist_free_all};
  StringList route{nullptr, curl_slist_free_all};
  std::string input = {};
  std::array<char, CURL_ERROR_SIZE> error = {};
  bool sent = false;

  [[nodiscard]] Result<Response> outcome(CURLcode code) {
    if (code != CURLE_OK) return fault(code);
    Response response{0, std::move(input)};
    curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
    return response;
  }

  [[nodiscard]] Fault fault(CURLcode code) const {
    const std::string text = printable(error[0] != '\0' ? error.data() : curl_easy_strerror(code));
    const bool certificate = code == CURLE_PEER_FAILED_VERIFICATION ||
                             code == CURLE_SSL_CERTPROBLEM || code == CURLE_SSL_CACERT_BADFILE;
    if (certificate) return {Errc::denied, "TLS failed: " + text};
    if (text.find("alert") != std::string::npos && (text.find("certificate") != std::string::npos ||
                                                    text.find("unknown ca") != std::string::npos)) {
      return {Errc::denied, "the server wants a client certificate that it trusts: " + text};
    }
    switch (code) {
      case CURLE_COULDNT_CONNECT: {
        long number = 0;
        curl_easy_getinfo(handle.get(), CURLINFO_OS_ERRNO, &number);
        return outage(
            "cannot connect: " + (number != 0 ? errno_text(static_cast<int>(number)) : text), sent);
      }
      case CURLE_SSL_CONNECT_ERROR:
        return outage("TLS failed: " + text + "; for a server without TLS, use etcd://", sent);
      case CURLE_WRITE_ERROR:
        return outage("the reply is longer than 16 MiB", true);
      case CURLE_UNSUPPORTED_PROTOCOL:
      case CURLE_WEIRD_SERVER_REPLY:
        return outage("the reply is not HTTP; is this an etcd server?", true);
      case CURLE_GOT_NOTHING:
      case CURLE_ABORTED_BY_CALLBACK:
      case CURLE_RECV_ERROR:
        return outage(std::string{"the connection was closed before the reply"} +
                          (http.tls_ ? "" : "; for a server with TLS, use etcds://"),
                      true);
      default:
        return outage(text, sent);
    }
  }
};

/// What libcurl calls. None of it calls libcurl or the layers above.
struct Http::Callbacks {
  static std::size_t on_input(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    if (transfer.input.size() + size > max_response_size) return 0;
    transfer.input.append(data, size);
    if (transfer.post.on_line) transfer.http.streams_with_input_.push_back(transfer.id);
    return size;
  }

  // When a reused connection dies, libcurl sends the request again, and would hide that the first
  // copy may have run.
  static int before_request(void* self, char* /*ip*/, char* /*own_ip*/, int /*port*/,
                            int /*own_port*/) {
    const bool again = std::exchange(static_cast<Transfer*>(self)->sent, true);
    return again ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
  }

  static curl_socket_t open_socket(void* /*self*/, curlsocktype /*purpose*/, curl_sockaddr* to) {
    return ::socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
  }

  static int close_socket(void* self, curl_socket_t fd) {
    auto& sockets = static_cast<Http*>(self)->sockets_;
    if (const auto found = sockets.find(fd); found != sockets.end()) {
      found->second.watch.clear();
      found->second.open = false;
    }
    shutdown(fd, SHUT_RDWR);  // A forked child may have a copy, which would keep a watch going.
    return close(fd);
  }

  static int on_socket(CURL* /*handle*/, curl_socket_t fd, int what, void* self, void* /*slot*/) {
    Http& http = *static_cast<Http*>(self);
    const auto on_ready = [&http, fd](int events) {
      http.drive(fd, ((events & (POLLIN | POLLHUP | POLLERR)) != 0 ? CURL_CSELECT_IN : 0) |
                         ((events & POLLOUT) != 0 ? CURL_CSELECT_OUT : 0));
    };
    Socket& socket = http.sockets_.try_emplace(fd, http.loop_, on_ready).first->second;
    if (what == CURL_POLL_REMOVE) {
      socket.watch.clear();
      socket.in_use = false;
    } else {
      socket.watch.set(fd, static_cast<short>(((what & CURL_POLL_IN) != 0 ? POLLIN : 0) |
                                              ((what & CURL_POLL_OUT) != 0 ? POLLOUT : 0)));
      socket.open = socket.in_use = true;
    }
    return 0;
  }

  static int on_timer(CURLM* /*multi*/, long millis, void* self) {
    Http& http = *static_cast<Http*>(self);
    http.curl_timer_.set(millis < 0 ? never : http.loop_.now() + Millis{millis});
    return 0;
  }
};

void Http::prepare(bool tls) {
  static const CURLcode result = init_curl();
  if (result != CURLE_OK) {
    throw Error{Errc::unsupported,
                std::string{"cannot set up libcurl: "} + curl_easy_strerror(result)};
  }
  if (tls && (curl_version_info(CURLVERSION_NOW)->features & CURL_VERSION_SSL) == 0) {
    throw Error{Errc::unsupported, "etcds:// needs a libcurl that was built with TLS"};
  }
}

Http::Http(Loop& loop, std::optional<TlsOptions> tls)
    : loop_{loop}, tls_{std::move(tls)}, multi_{new_multi()} {
  if (multi_ == nullptr) throw Error{Errc::unavailable, "cannot create a client: libcurl failed"};
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, &Callbacks::on_socket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, &Callbacks::on_timer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, max_cached_connections);
}

Http::~Http() {
  while (!transfers_.empty()) detach(transfers_.begin()->first);
  const NoSigpipe guard{tls_.has_value()};
  spare_handles_.clear();
  curl_multi_cleanup(multi_);
}

Http::Id Http::post(Post post) {
  const Id id = ++last_id_;
  const Time deadline = loop_.now() + post.patience;
  auto& transfer = transfers_[id];
  transfer =
      std::make_unique<Transfer>(Transfer{*this, id, std::move(post), deadline, take_handle()});
  if (!start(*transfer)) {
    loop_.defer([this, id] { finish(id, outage("libcurl cannot start a request")); });
  }
  plan();
  return id;
}

void Http::cancel(Id id) {
  detach(id);
}

Http::Handle Http::take_handle() {
  if (!spare_handles_.empty()) {
    Handle handle = std::move(spare_handles_.back());
    spare_handles_.pop_back();
    return handle;
  }
  Handle handle{curl_easy_init(), curl_easy_cleanup};
  CURL* easy = handle.get();
  if (easy == nullptr) return handle;
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_PROXY, "");  // Also none from the environment.
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &Callbacks::on_input);
  curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, &Callbacks::before_request);
  curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, &Callbacks::open_socket);
  curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, &Callbacks::close_socket);
  curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, this);
  if (tls_) set_tls(easy, *tls_);
  return handle;
}

bool Http::start(Transfer& transfer) {
  const Post& post = transfer.post;
  // A header without a value is left out. Without "Hasleader", a member that has lost its quorum
  // would keep a request for seconds.
  transfer.headers = list_of({"Content-Type: application/json",
                              "Accept:", "Expect:", "Grpc-Metadata-Hasleader: true",
                              ("Authorization: " + post.token).c_str()});
  transfer.route = list_of({("::" + post.address).c_str()});
  CURL* easy = transfer.handle.get();
  if (easy == nullptr || !transfer.headers || !transfer.route) return false;
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer.headers.get());
  curl_easy_setopt(easy, CURLOPT_CONNECT_TO, transfer.route.get());
  curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, static_cast<long>(post.body.size()));
  curl_easy_setopt(easy, CURLOPT_POSTFIELDS, post.body.data());
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer.error.data());
  curl_easy_setopt(easy, CURLOPT_PRIVATE, &transfer);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(easy, CURLOPT_PREREQDATA, &transfer);
  return curl_easy_setopt(easy, CURLOPT_URL, post.url.c_str()) == CURLE_OK &&
         curl_multi_add_handle(multi_, easy) == CURLM_OK;
}

void Http::drive(int socket, int events) {
  int count = 0;
  {
    const NoSigpipe guard{tls_.has_value()};
    curl_multi_socket_action(multi_, socket, events, &count);
  }
  for (const Id id : std::exchange(streams_with_input_, {})) deliver_lines(id);
  while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
    void* data = nullptr;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &data);
    Transfer& transfer = *static_cast<Transfer*>(data);
    finish(transfer.id, transfer.outcome(message->data.result));
  }
  plan();
}

void Http::deliver_lines(Id id) {
  for (auto found = transfers_.find(id); found != transfers_.end(); found = transfers_.find(id)) {
    Transfer& transfer = *found->second;
    const std::size_t end = transfer.input.find('\n');
    if (end == std::string::npos) return;
    const std::string line = transfer.input.substr(0, end);
    transfer.input.erase(0, end + 1);
    transfer.deadline = never;
    const auto on_line = transfer.post.on_line;  // It may cancel the transfer.
    on_line(line);
  }
}

void Http::finish(Id id, Result<Response> result) {
  if (const auto transfer = detach(id)) transfer->post.done(std::move(result));
}

std::unique_ptr<Http::Transfer> Http::detach(Id id) {
  auto node = transfers_.extract(id);
  if (node.empty()) return nullptr;
  if (Handle& handle = node.mapped()->handle) {
    const NoSigpipe guard{tls_.has_value()};
    curl_multi_remove_handle(multi_, handle.get());
    curl_easy_setopt(handle.get(), CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));
    spare_handles_.push_back(std::move(handle));
  }
  plan();
  return std::move(node.mapped());
}

void Http::on_deadline() {
  // Whatever silenced one connection may have silenced the idle ones, which would then each cost a
  // timeout. libcurl drops them when it finds them shut.
  for (const auto& [fd, socket] : sockets_) {
    if (socket.open && !socket.in_use) shutdown(fd, SHUT_RDWR);
  }
  std::vector<Id> overdue;
  for (const auto& [id, transfer] : transfers_) {
    if (transfer->deadline <= loop_.now()) overdue.push_back(id);
  }
  for (const Id id : overdue) {
    if (const auto late = detach(id)) {
      late->post.done(outage("no answer within " + in_millis(late->post.patience), late->sent));
    }
  }
  plan();
}

void Http::plan() {
  Time next = never;
  for (const auto& [id, transfer] : transfers_) next = std::min(next, transfer->deadline);
  deadline_timer_.set(next);
  read_interest_.set(!transfers_.empty());
  if (transfers_.empty()) curl_timer_.cancel();
}

}  // namespace latchkey::detail::etcd

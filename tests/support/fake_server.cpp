#include "support/fake_server.hpp"

#include <atomic>
#include <list>
#include <thread>

namespace support {

struct FakeServer::State {
  struct Session {
    Fd client;
    std::jthread thread;
  };

  void accept_all() {
    std::list<Session> sessions;
    while (!stopping) {
      Fd client = accept_from(listener, Blocking::yes);
      if (!client) continue;
      ++accepted;
      Session& session = sessions.emplace_back();
      session.client = std::move(client);
      session.thread = std::jthread{[this, &session] {
        handler(session.client);
        hang_up(session.client);
      }};
    }
    for (const Session& session : sessions) hang_up(session.client);
  }

  Handler handler;
  Port port;
  Fd listener = port.listen();
  std::atomic<bool> stopping = false;
  std::atomic<std::size_t> accepted = 0;
  std::jthread acceptor;
};

FakeServer::FakeServer(Handler handler) : state_{std::make_unique<State>()} {
  state_->handler = std::move(handler);
  state_->acceptor = std::jthread{[state = state_.get()] { state->accept_all(); }};
}

FakeServer FakeServer::replying(std::vector<std::string> replies) {
  return FakeServer{[replies = std::move(replies)](const Fd& client) {
    for (std::size_t next = 0; !receive_some(client).empty(); ++next) {
      if (next < replies.size()) send_all(client, replies[next]);
    }
  }};
}

FakeServer FakeServer::endless(std::string head, std::string body) {
  return FakeServer{[head = std::move(head), body = std::move(body)](const Fd& client) {
    bool open = !receive_some(client).empty() && send_all(client, head);
    while (open) open = send_all(client, body);
  }};
}

FakeServer::~FakeServer() {
  state_->stopping = true;
  hang_up(state_->listener);
}

int FakeServer::port() const {
  return state_->port.number();
}

std::string FakeServer::address() const {
  return state_->port.address();
}

std::size_t FakeServer::accepted() const {
  return state_->accepted;
}

}  // namespace support

#include <latchkey/detail/lock/extension.hpp>

#include "client/call.hpp"

namespace latchkey::detail {
namespace {

class ExtendCall final : public Call {
 public:
  ExtendCall(ClientState& client, LeasePtr lease, Millis ttl,
             std::unique_ptr<ExtendHandler> handler = nullptr)
      : Call{client}, lease_{std::move(lease)}, ttl_{ttl}, handler_{std::move(handler)} {
    if (lease_) check_duration("the TTL", name_of(client.options(), key()), ttl);
  }

  /// Whether the lease is held. Throws if it is, and the store hasn't confirmed the extension.
  bool finish() {
    if (!lease_ || remaining_of(*lease_) == Duration::zero()) return false;
    if (const Fault* fault = std::get_if<Fault>(&result_)) {
      throw client_->error("cannot extend", key(), *fault);
    }
    return true;
  }

 private:
  [[nodiscard]] const std::string& key() const { return lease_->grants().front().claim->key; }

  void start() override {
    if (!lease_) return end();
    const auto done = [this](Result<bool> result) {
      result_ = std::move(result);
      end();
    };
    engine_.make<Extension>(*lease_, ttl_, done)->start();
  }

  void deliver() override {
    std::exception_ptr error;
    bool held = false;
    try {
      held = finish();
    } catch (...) {
      error = std::current_exception();
    }
    (*handler_)(std::move(error), held);
  }

  LeasePtr lease_;
  Millis ttl_;
  std::unique_ptr<ExtendHandler> handler_;
  Result<bool> result_;
};

}  // namespace

bool ClientState::extend(LeasePtr lease, Millis ttl) {
  ExtendCall call{*this, std::move(lease), ttl};
  call.run_blocking();
  return call.finish();
}

void ClientState::async_extend(LeasePtr lease, Millis ttl, std::unique_ptr<ExtendHandler> done) {
  Call::run_async(std::make_unique<ExtendCall>(*this, std::move(lease), ttl, std::move(done)));
}

}  // namespace latchkey::detail

#include "net/dialer.hpp"

#include <utility>

namespace latchkey::detail {

void Dialer::prepare(TlsSource* tls, CredentialsSource* credentials, Prepared done) {
  state_->done = std::move(done);
  if (std::exchange(state_->preparing, true)) return;
  if (tls == nullptr) return state_->fetch_credentials(credentials);
  using Context = std::shared_ptr<const TlsContext>;
  tls->run([weak = std::weak_ptr{state_}, credentials](Result<Context> result) {
    const auto state = weak.lock();
    if (!state) return;
    if (Fault* fault = std::get_if<Fault>(&result)) return state->finish(std::move(*fault));
    state->tls = std::get<Context>(std::move(result));
    state->fetch_credentials(credentials);
  });
}

void Dialer::State::fetch_credentials(CredentialsSource* source) {
  if (source == nullptr) return finish(std::nullopt);
  source->run([weak = weak_from_this()](Result<Credentials> result) {
    const auto state = weak.lock();
    if (!state) return;
    if (Fault* fault = std::get_if<Fault>(&result)) return state->finish(std::move(*fault));
    state->finish(std::get<Credentials>(std::move(result)));
  });
}

void Dialer::State::finish(Result<std::optional<Credentials>> result) {
  preparing = false;
  if (done) std::exchange(done, nullptr)(std::move(result));
}

void Dialer::open(Stream& stream, const Address& address) const {
  stream.close();
  stream.open(address, secure() ? state_->tls->connect(address.name.host) : nullptr);
}

}  // namespace latchkey::detail

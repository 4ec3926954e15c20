#pragma once

#include <memory>
#include <optional>

#include "net/credentials.hpp"
#include "net/stream.hpp"

namespace latchkey::detail {

/// Opens one connection's Stream, for every store. First `prepare` gets what may block or change
/// between connections, the TLS files and the credentials, and then `open` connects.
///
/// It sets no time limit, because each store's limit also covers its own handshake. It may be
/// destroyed at any time in the loop.
class Dialer {
 public:
  /// Gets the credentials, if there is a source of them.
  using Prepared = Done<std::optional<Credentials>>;

  /// Either source may be null, and if both are, `done` is called at once. A call during another
  /// takes that one's place, so that attempts don't pile up behind a source that hangs.
  void prepare(TlsSource* tls, CredentialsSource* credentials, Prepared done);
  /// The `done` of the last `prepare` will not be called.
  void cancel() { state_->done = nullptr; }
  /// Closes `stream` if it is open. Its owner may hear of a failure at once.
  void open(Stream& stream, const Address& address) const;

  /// A source has yet to return, even if that call was cancelled.
  [[nodiscard]] bool preparing() const { return state_->preparing; }
  /// Whether `open` uses TLS.
  [[nodiscard]] bool secure() const { return state_->tls != nullptr; }

 private:
  struct State : std::enable_shared_from_this<State> {
    void fetch_credentials(CredentialsSource* source);
    void finish(Result<std::optional<Credentials>> result);

    bool preparing = false;
    Prepared done;
    std::shared_ptr<const TlsContext> tls;
  };

  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace latchkey::detail

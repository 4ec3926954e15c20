#pragma once

#include <latchkey/detail/lock/backend.hpp>

namespace latchkey::detail {

/// For a store that can change a hold without freeing its key. Its `Backend::acquire` also honours
/// `Mode::predecessor`.
class Transfers {
 public:
  /// Makes an exclusive holder a reader, and answers with the readers' fence. Whether or not it
  /// ran, the claim can still be renewed and released.
  virtual void downgrade(const ClaimPtr& claim, Done<Answer> done) = 0;

 protected:
  ~Transfers() = default;
};

}  // namespace latchkey::detail

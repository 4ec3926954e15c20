#pragma once

#include <memory>

#include "redlock/quorum.hpp"
#include "store/admin.hpp"

namespace latchkey::detail::redlock {

/// Inspects, lists and breaks the locks that `backend` takes on `quorum`.
std::shared_ptr<Admin> make_admin(Loop& loop, const ClientOptions& options,
                                  std::shared_ptr<Quorum> quorum, std::shared_ptr<Backend> backend);

}  // namespace latchkey::detail::redlock

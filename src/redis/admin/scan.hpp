#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/scan.hpp"

#include "redis/topology/router.hpp"

namespace latchkey::detail::redis {

/// Walks the primary with SCAN, or each of a Cluster's in turn.
std::shared_ptr<Scan> make_scan(Loop& loop, Router& router, KeyFilter filter);

/// Those of `keys`, in their order, that expire and hold a value of latchkey's form. All must be on
/// one server. Without keys, `done` is called at once.
void locks_among(Router& router, std::vector<std::string> keys,
                 Done<std::vector<std::string>> done);

}  // namespace latchkey::detail::redis

#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <string_view>

namespace latchkey {

/// What became of a release.
enum class ReleaseResult {
  released,  ///< It was held until now, and is free or with the next waiter.
  lost,      ///< The lease had ended first: someone else may have been inside.
  unknown,   ///< No answer said which. The release goes on in the background, up to the TTL.
  not_held,  ///< Empty, released before, or inherited through fork.
};

/// The enumerator's name, such as "not_held".
std::string_view to_string(ReleaseResult result) noexcept;

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED

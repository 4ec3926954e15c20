#pragma once

#include <latchkey/detail/base/deadline.hpp>
#include <latchkey/detail/base/fault.hpp>
#include <latchkey/detail/base/limits.hpp>
#include <latchkey/detail/base/system.hpp>
#include <latchkey/detail/base/text.hpp>

#include "base/duration.hpp"
#include "net/url.hpp"
#include "platform/os.hpp"

// The library's general utilities that the program shares. Whatever is about locks or stores comes
// from the public headers, or from admin/admin.hpp.
namespace latchkey::cli {

using detail::Backoff;
using detail::bad_url;
using detail::Begins;
using detail::clamped;
using detail::Clock;
using detail::Deadline;
using detail::Descriptor;
using detail::drift;
using detail::Duration;
using detail::DurationSyntax;
using detail::errno_text;
using detail::forever;
using detail::is_uuid;
using detail::lower_case;
using detail::max_ttl;
using detail::Millis;
using detail::parse_number;
using detail::ParsedDuration;
using detail::printable;
using detail::quote;
using detail::random_uuid;
using detail::read_duration;
using detail::Result;
using detail::Time;
using detail::trimmed;
using detail::Url;
using detail::without_password;

}  // namespace latchkey::cli

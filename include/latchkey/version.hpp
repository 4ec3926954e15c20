#pragma once

// The version of these headers. CMakeLists.txt takes the project's version from here.
// NOLINTBEGIN(*-macro-usage, *-macro-to-enum): they are for #if.
/// The first number of the version.
#define LATCHKEY_VERSION_MAJOR 0
/// The second. The C++ libraries' ABI may change with it.
#define LATCHKEY_VERSION_MINOR 2
/// The third.
#define LATCHKEY_VERSION_PATCH 0
// NOLINTEND(*-macro-usage, *-macro-to-enum)

#define LATCHKEY_DETAIL_QUOTE(major, minor, patch) #major "." #minor "." #patch
#define LATCHKEY_DETAIL_VERSION(major, minor, patch) LATCHKEY_DETAIL_QUOTE(major, minor, patch)

/// A string literal, such as "0.2.0".
#define LATCHKEY_VERSION_STRING \
  LATCHKEY_DETAIL_VERSION(LATCHKEY_VERSION_MAJOR, LATCHKEY_VERSION_MINOR, LATCHKEY_VERSION_PATCH)

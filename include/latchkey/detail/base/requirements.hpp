#pragma once

// Each public C++ header includes this first, and has all the rest inside
// `#ifndef LATCHKEY_DETAIL_UNSUPPORTED`. A compiler goes on after an #error, and would otherwise
// bury it under hundreds of others.
#if defined(__cplusplus) && __cplusplus < 202002L
#define LATCHKEY_DETAIL_UNSUPPORTED
#error "latchkey's C++ API needs -std=c++20. For older C++, use the C API: <latchkey/latchkey.h>"
#else
#include <version>
#if defined(_LIBCPP_VERSION) && !defined(__cpp_lib_jthread)
#define LATCHKEY_DETAIL_UNSUPPORTED
#error "latchkey needs std::stop_token: use libc++ 20 or later"
#endif
#endif

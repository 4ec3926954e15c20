#pragma once

// `platform` is one of two namespaces with the same members: how the loop's threads wait and wake
// each other, and how sockets and tokens are made. linux.hpp says what each member must do.
#ifdef LATCHKEY_DETAIL_PORTABLE
#include "platform/portable.hpp"
namespace latchkey::detail {
namespace platform = portable;
}
#else
#include "platform/linux.hpp"
namespace latchkey::detail {
namespace platform = on_linux;
}
#endif

namespace latchkey::detail {

/// One short step of a spin-wait.
inline void cpu_relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

}  // namespace latchkey::detail

#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <string_view>

namespace latchkey {

/// What `try_run_once` did, or found.
enum class RunOnceResult {
  ran,      ///< This call ran the job.
  running,  ///< Another run is starting or under way. It may yet throw and give the period back.
  done,     ///< The period's run has returned, with its lock held.
  failed,   ///< The period's run threw, lost its lock, or its host died.
};

/// The enumerator's name, such as "running".
constexpr std::string_view to_string(RunOnceResult result) noexcept {
  if (result == RunOnceResult::ran) return "ran";
  if (result == RunOnceResult::running) return "running";
  return result == RunOnceResult::done ? "done" : "failed";
}

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED

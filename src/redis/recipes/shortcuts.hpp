#pragma once

#include <memory>
#include <string>

#include <latchkey/detail/store/shortcuts.hpp>
#include <latchkey/detail/store/side_keys.hpp>

#include "redis/commands/backend.hpp"

namespace latchkey::detail::redis {

class RedisShortcuts final : public Shortcuts {
 public:
  struct Context {
    Scheduler& loop;
    const ClientOptions& options;
    const SideKeys& side_keys;
    Router& router;
    RedisBackend& backend;
  };

  explicit RedisShortcuts(Context context) : context_{context} {}

  std::shared_ptr<RunStart> start_run(RunPlan plan) override;
  std::shared_ptr<BuildStart> start_build(std::string key) override;

 private:
  Context context_;
};

}  // namespace latchkey::detail::redis

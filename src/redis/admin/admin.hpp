#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/store/side_keys.hpp>

#include "redis/commands/backend.hpp"
#include "store/admin.hpp"

namespace latchkey::detail::redis {

class Inventory;

class RedisAdmin final : public Admin {
 public:
  RedisAdmin(Loop& loop, const ClientOptions& options, Router& router, RedisBackend& backend,
             const SideKeys& side_keys)
      : Admin{loop},
        loop_{loop},
        options_{options},
        router_{router},
        backend_{backend},
        side_keys_{side_keys} {}

  void inspect(const std::string& key, Done<LockInfo> done) override;
  [[nodiscard]] std::shared_ptr<Scan> scan(KeyFilter filter) override;
  void break_lock(const std::string& key, LockInfo::Kind kind, const LockInfo::Holder& holder,
                  Done<bool> done) override;
  void replace_holder(const std::string& key, LockInfo::Kind kind, const LockInfo::Holder& holder,
                      const LockInfo::Holder& placeholder, Done<bool> done) override;
  void describe(Done<NodeReports> done) override;
  [[nodiscard]] Denials denials() const override { return router_.safeguards().denials(); }
  [[nodiscard]] std::optional<std::string> fence_key(std::string_view key) const override {
    return side_key(options_.prefix, slot_of(key), "fence");
  }

 private:
  void delete_age(const std::string& key, LockInfo::Kind kind, std::string_view token);

  Loop& loop_;
  const ClientOptions& options_;
  Router& router_;
  RedisBackend& backend_;
  const SideKeys& side_keys_;
  std::shared_ptr<Inventory> inventory_;  // Made by the first `describe`.
};

}  // namespace latchkey::detail::redis

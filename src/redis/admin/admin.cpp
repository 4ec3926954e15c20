#include "redis/admin/admin.hpp"

#include "redis/admin/inspection.hpp"
#include "redis/admin/inventory.hpp"
#include "redis/admin/lock_value.hpp"
#include "redis/admin/scan.hpp"

namespace latchkey::detail::redis {

void RedisAdmin::inspect(const std::string& key, Done<LockInfo> done) {
  inspect_lock(loop_, router_, options_, key, std::move(done));
}

std::shared_ptr<Scan> RedisAdmin::scan(KeyFilter filter) {
  return make_scan(loop_, router_, std::move(filter));
}

void RedisAdmin::break_lock(const std::string& key, LockInfo::Kind kind,
                            const LockInfo::Holder& holder, Done<bool> done) {
  delete_age(key, kind, holder.token);
  // Readers and permit holders have one release script.
  const bool group = kind == LockInfo::Kind::shared || kind == LockInfo::Kind::permits;
  const Mode mode{.sharing = group ? Sharing::shared : Sharing::exclusive};
  backend_.release(backend_.make_claim({key, holder.token, holder.owner, mode}), std::move(done));
}

void RedisAdmin::replace_holder(const std::string& key, LockInfo::Kind kind,
                                const LockInfo::Holder& holder, const LockInfo::Holder& placeholder,
                                Done<bool> done) {
  delete_age(key, kind, holder.token);
  backend_.replace_value(key, kind != LockInfo::Kind::exclusive, value_of(holder),
                         value_of(placeholder), std::move(done));
}

// The holder may be dead, or may have detached the lock. A reader may have been a writer.
void RedisAdmin::delete_age(const std::string& key, LockInfo::Kind kind, std::string_view token) {
  if (kind == LockInfo::Kind::permits || key.find(side_key_mark) != std::string::npos) return;
  for (const std::string& age_key : side_keys_.possible_keys("age", key))
    backend_.delete_age(key, age_key, token);
}

void RedisAdmin::describe(Done<NodeReports> done) {
  if (router_.in_cluster() || !router_.config().service.empty()) {
    inventory_ = std::make_shared<Inventory>(loop_, router_.config(), router_.connect_options(),
                                             options_.prefix, std::move(done), inventory_);
    return;
  }
  const auto report = std::make_shared<NodeReport>(NodeReport{.address = router_.address()});
  if (router_.behind_strict_proxy()) {
    report->withheld =
        "this proxy doesn't pass INFO on; check each server behind it, and keep auto_eject_hosts "
        "off";
    return loop_.defer([report, done = std::move(done)] { done(NodeReports{*report}); });
  }
  const auto on_write = [report, done](const Response& response) {
    if (response.error) report->refusal = write_refusal(*response.error);
    done(NodeReports{*report});
  };
  const auto on_info = [this, report, on_write, done = std::move(done)](const Response& response) {
    if (router_.in_cluster()) return describe(done);  // The first connection has just shown that.
    if (const auto& error = response.error) {
      if (!error->forbidden()) return done(error->fault);
      report->withheld = error->fault.cause;
    }
    read_info(response.reply, *report);
    router_.send({trial_write(router_.connect_options().probe_key), 0, on_write});
  };
  router_.send({{"INFO"}, 0, on_info});
}

}  // namespace latchkey::detail::redis

#include "redis/admin/inspection.hpp"

#include <unordered_set>
#include "redis/admin/scripts.hpp"

#include "redis/admin/inspect_reply.hpp"
#include "store/admin.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr std::size_t max_listed_bytes = std::size_t{16} * 1024 * 1024;

class Inspection : public std::enable_shared_from_this<Inspection> {
 public:
  Inspection(Loop& loop, Router& router, const ClientOptions& options, std::string key,
             Done<LockInfo> done)
      : loop_{loop},
        router_{router},
        key_{std::move(key)},
        prefixes_{possible_prefixes(key_, options.prefix.size())},
        last_page_by_{loop.now() + Duration{timeout_of(options)} / 2},
        done_{std::move(done)} {}

  void send(const std::vector<std::string>& arguments = {std::to_string(max_named_waiters)}) {
    const Slot slot = slot_of(key_);
    std::vector<std::string> keys{key_};
    for (const std::string_view prefix : prefixes_) {
      for (const char* kind : {"holders", "queue", "age"}) {
        keys.push_back(side_key(prefix, slot, kind, key_));
      }
    }
    using Views = std::vector<std::string_view>;
    router_.send({{scripts::inspect, Views(keys.begin(), keys.end()),
                   Views(arguments.begin(), arguments.end())},
                  slot,
                  [self = shared_from_this()](const Response& response) { self->on(response); }});
  }

 private:
  void on(const Response& response) {
    if (response.side_key_refused() && !prefixes_.empty() && !info_) {
      refusal_ = response.error->fault.cause;
      prefixes_.resize(prefixes_.size() > 1 ? 1 : 0);
      return send();
    }
    if (response.error) return done_(response.error->fault);
    const Reply reply = response.reply;
    Result<LockInfo> result = inspected_in(reply);
    LockInfo* page = std::get_if<LockInfo>(&result);
    if (page == nullptr) return done_(std::move(result));
    if (prefixes_.empty()) page->unknown = "its side keys can't be read: " + refusal_;

    const auto score = reply[7].integer();
    if (!info_ && !score) return done_(std::move(result));
    // A group keeps its id when its count of permits changes.
    const std::string_view value = reply[0].text().value_or("");
    const std::string_view id = value.substr(value.find(' ') + 1);
    if (info_ && id != group_) return done_(outage("its holders keep changing"));
    group_ = id;
    add(std::move(*page));
    const bool full = info_->holders.size() == max_listed_holders || bytes_ >= max_listed_bytes;
    if (score && !full && loop_.now() < last_page_by_) {
      return send({"0", std::to_string(*score), std::to_string(reply[8].integer().value_or(0))});
    }
    const std::size_t listed = info_->holders.size();
    info_->holder_count = score || full ? std::max(info_->holder_count, listed) : listed;
    done_(std::move(*info_));
  }

  /// Pages overlap, and a holder that renews moves to a later one.
  void add(LockInfo page) {
    std::vector<LockInfo::Holder> holders = std::exchange(page.holders, {});
    if (!info_) info_ = std::move(page);
    for (LockInfo::Holder& holder : holders) {
      if (info_->holders.size() == max_listed_holders) return;
      if (!tokens_.insert(holder.token).second) continue;
      bytes_ += holder.token.size() + holder.owner.size();
      info_->holders.push_back(std::move(holder));
    }
  }

  Loop& loop_;
  Router& router_;
  const std::string key_;
  std::vector<std::string_view> prefixes_;  // Fewer after each refusal.
  const Time last_page_by_;
  const Done<LockInfo> done_;
  std::string refusal_;

  // Of the pages so far.
  std::optional<LockInfo> info_;
  std::string group_;
  std::unordered_set<std::string> tokens_;
  std::size_t bytes_ = 0;
};

}  // namespace

void inspect_lock(Loop& loop, Router& router, const ClientOptions& options, const std::string& key,
                  Done<LockInfo> done) {
  std::make_shared<Inspection>(loop, router, options, key, std::move(done))->send();
}

}  // namespace latchkey::detail::redis

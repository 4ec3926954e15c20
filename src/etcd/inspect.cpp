#include "etcd/inspect.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include <latchkey/detail/store/placeholder.hpp>

#include "store/admin.hpp"

namespace latchkey::detail::etcd {
namespace {

/// Reads all pages of a lock's range, and then its oldest keys, as they were at one revision.
struct Inspection : std::enable_shared_from_this<Inspection> {
  Inspection(Gateway& through, std::string lock) : gateway{through}, name{std::move(lock)} {}

  using Step = void (Inspection::*)(const Reply&, const Done<LockInfo>&);

  void send(Request request, Step step, Done<LockInfo> done) {
    const auto then = [self = shared_from_this(), step](const Reply& reply,
                                                        const Done<LockInfo>& to) {
      if (reply.gone) return to(outage("the URL now leads to another etcd cluster"));
      self->cluster = reply.cluster;
      ((*self).*step)(reply, to);
    };
    gateway.send(std::move(request), {Traffic::call, cluster},
                 unless_failed<Reply>(std::move(done), then));
  }

  void on_page(const Reply& page, const Done<LockInfo>& done) {
    if (revision == 0) revision = page.revision;
    for (const Entry& entry : page.entries) {
      if (!contends_for(name, entry.key)) continue;
      ++contenders;
      oldest.push_back(entry);
    }
    std::sort(oldest.begin(), oldest.end(),
              [](const Entry& a, const Entry& b) { return a.created < b.created; });
    oldest.resize(std::min(oldest.size(), max_named_waiters + 1));
    if (page.entries.size() == full_page) {
      if (page.entries.back().key <= last_key) return done(unexpected_reply());
      last_key = page.entries.back().key;
      return send(requests::list(name, last_key, revision), &Inspection::on_page, done);
    }
    if (contenders == 0) return done(LockInfo{});
    send(requests::get_each(oldest, revision), &Inspection::on_oldest, done);
  }

  void on_oldest(const Reply& reply, const Done<LockInfo>& done) {
    const auto same_key = [](const Entry& a, const Entry& b) { return a.key == b.key; };
    if (!std::equal(oldest.begin(), oldest.end(), reply.entries.begin(), reply.entries.end(),
                    same_key)) {
      return done(unexpected_reply());
    }
    oldest = reply.entries;
    if (oldest.front().lease == 0) {
      return done(LockInfo{.kind = LockInfo::Kind::foreign, .looks_like_lock = false});
    }
    send(requests::time_to_live(oldest.front().lease), &Inspection::on_lease, done);
  }

  void on_lease(const Reply& reply, const Done<LockInfo>& done) {
    const Millis remaining = std::chrono::seconds{reply.seconds};
    const Entry& holder = oldest.front();
    LockInfo::Holder shown{token_of(holder), holder.value};
    if (is_marked(holder)) shown = marked_holder(shown.token);
    shown.remaining = remaining;
    LockInfo info{.kind = LockInfo::Kind::exclusive,
                  .holders = {std::move(shown)},
                  .remaining = remaining,
                  .waiters = contenders - 1,
                  .holder_count = 1,
                  .looks_like_lock = is_lease_id(holder.key.substr(name.size() + 1))};
    for (auto waiter = oldest.begin() + 1; waiter != oldest.end(); ++waiter) {
      info.first_waiters.push_back({token_of(*waiter), waiter->value});
    }
    done(std::move(info));
  }

  Gateway& gateway;
  std::string name;
  ClusterId cluster = 0;
  Revision revision = 0;
  std::string last_key;
  std::size_t contenders = 0;
  std::vector<Entry> oldest;  // The holder, and then the waiters that are named.
};

}  // namespace

void inspect_lock(Gateway& gateway, const std::string& name, Done<LockInfo> done) {
  std::make_shared<Inspection>(gateway, name)
      ->send(requests::list(name, {}, 0), &Inspection::on_page, std::move(done));
}

}  // namespace latchkey::detail::etcd

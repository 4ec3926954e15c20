#include "etcd/inspect.hpp"

#include <memory>

namespace latchkey::detail::etcd {
namespace {

/// Reads all pages of a lock's range, and then its holder, as they were at one revision.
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
      if (contenders++ == 0 || entry.created < holder.created) holder = entry;
    }
    if (page.entries.size() == full_page) {
      if (page.entries.back().key <= last_key) return done(unexpected_reply());
      last_key = page.entries.back().key;
      return send(requests::list(name, last_key, revision), &Inspection::on_page, done);
    }
    if (contenders == 0) return done(LockInfo{});
    send(requests::get(holder.key, revision), &Inspection::on_holder, done);
  }

  void on_holder(const Reply& reply, const Done<LockInfo>& done) {
    if (reply.entries.empty()) return done(unexpected_reply());
    holder = reply.entries.front();
    if (holder.lease == 0) return done(LockInfo{.kind = LockInfo::Kind::foreign});
    send(requests::time_to_live(holder.lease), &Inspection::on_lease, done);
  }

  void on_lease(const Reply& reply, const Done<LockInfo>& done) {
    const Millis remaining = std::chrono::seconds{reply.seconds};
    const std::string token =
        holder.key.substr(name.size() + 1) + '@' + std::to_string(holder.created);
    done(LockInfo{.kind = LockInfo::Kind::exclusive,
                  .holders = {{token, holder.value, remaining}},
                  .remaining = remaining,
                  .waiters = contenders - 1});
  }

  Gateway& gateway;
  std::string name;
  ClusterId cluster = 0;
  Revision revision = 0;
  std::string last_key;
  std::size_t contenders = 0;
  Entry holder;
};

}  // namespace

void inspect_lock(Gateway& gateway, const std::string& name, Done<LockInfo> done) {
  std::make_shared<Inspection>(gateway, name)
      ->send(requests::list(name, {}, 0), &Inspection::on_page, std::move(done));
}

void break_holder(Loop& loop, Gateway& gateway, const std::string& name, std::string_view token,
                  Done<bool> done) {
  const std::size_t at = token.rfind('@');
  const Revision created =
      at == std::string_view::npos ? 0 : parse_number(token.substr(at + 1)).value_or(0);
  const std::string key = std::string{name}.append("/").append(token.substr(0, at));
  if (created == 0 || !contends_for(name, key)) {
    return loop.defer([done = std::move(done)] { done(false); });
  }
  const auto then = [](const Reply& reply, const Done<bool>& to) { to(reply.succeeded); };
  gateway.send(requests::remove(key, created), {}, unless_failed<Reply>(std::move(done), then));
}

}  // namespace latchkey::detail::etcd

#include "etcd/scan.hpp"

#include <algorithm>
#include <utility>

namespace latchkey::detail::etcd {
namespace {

/// The first key after all those that start with `prefix`. Empty if there is none.
std::string end_of_prefix(std::string prefix) {
  while (prefix.ends_with('\xff')) prefix.pop_back();
  if (!prefix.empty()) ++prefix.back();
  return prefix;
}

/// etcd visits every key of a range to count them, whatever the limit, so reading each page up to
/// the very end would take quadratic time. A page's range therefore ends with the keys that share
/// `depth_` bytes with its first. A full page narrows that, and one that isn't widens it.
class EtcdScan final : public Scan, public std::enable_shared_from_this<EtcdScan> {
 public:
  EtcdScan(Gateway& gateway, KeyFilter filter) : gateway_{gateway}, filter_{std::move(filter)} {}

  void next(Done<Step> done) override {
    const std::string end = end_of_prefix(from_.substr(0, depth_));
    const auto then = [self = shared_from_this(), end,
                       done = std::move(done)](const Result<Reply>& page) {
      const Fault* fault = std::get_if<Fault>(&page);
      if (fault == nullptr) return done(self->on_page(std::get<Reply>(page), end));
      // Far longer keys than the last page's may have made this one too large.
      const bool was_large = std::exchange(self->size_, {}).keys() > StepSize{}.keys();
      was_large && !fault->transient ? done(Step{}) : done(*fault);
    };
    gateway_.send(requests::keys_between(from_, end, limit()), {}, then);
  }

 private:
  [[nodiscard]] std::size_t limit() const { return std::min(size_.keys(), full_page); }

  Result<Step> on_page(const Reply& page, const std::string& end) {
    if (!page.entries.empty() && page.entries.back().key < from_) return unexpected_reply();
    Step step{.examined = page.entries.size()};
    std::size_t bytes = 0;
    for (const Entry& entry : page.entries) {
      bytes += entry.key.size();
      add(entry.key, step);
    }

    const std::size_t least_depth = filter_.prefix.size();
    if (page.entries.size() >= limit()) {
      size_.adapt(bytes);
      const std::string& first = page.entries.front().key;
      const std::string& last = page.entries.back().key;
      const auto differs = std::mismatch(first.begin(), first.end(), last.begin(), last.end());
      depth_ = std::max(least_depth, static_cast<std::size_t>(differs.first - first.begin()));
      widen_by_ = 1;
      from_ = last + '\0';
    } else {
      step.last = end.empty() || !end.starts_with(filter_.prefix);
      depth_ = std::max(least_depth, end.size() - std::min(end.size(), widen_by_));
      widen_by_ *= 2;
      from_ = end;
    }
    return step;
  }

  void add(std::string_view key, Step& step) {
    // A lock's contenders are adjacent, except for the keys of locks such as `name/child`.
    std::erase_if(open_, [&](const std::string& name) { return !key.starts_with(name + '/'); });
    const std::size_t slash = key.rfind('/');
    if (slash == std::string_view::npos || !is_lease_id(key.substr(slash + 1))) return;
    const std::string_view name = key.substr(0, slash);
    if (std::find(open_.begin(), open_.end(), name) != open_.end()) return;
    open_.emplace_back(name);
    if (filter_.wanted(name)) step.keys.emplace_back(name);
  }

  Gateway& gateway_;
  const KeyFilter filter_;
  std::string from_ = filter_.prefix;
  std::size_t depth_ = filter_.prefix.size();
  std::size_t widen_by_ = 1;
  StepSize size_;
  std::vector<std::string> open_;  // Names that were seen, and may have further contenders.
};

}  // namespace

std::shared_ptr<Scan> make_scan(Gateway& gateway, KeyFilter filter) {
  return std::make_shared<EtcdScan>(gateway, std::move(filter));
}

}  // namespace latchkey::detail::etcd

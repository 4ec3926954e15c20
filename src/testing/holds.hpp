#pragma once

#include <map>
#include <string_view>
#include <utility>

#include <latchkey/detail/lock/backend.hpp>

namespace latchkey::detail::memory {

/// One lock's holders, soonest to expire first. No member takes time in proportion to their number.
class Holds {
 public:
  using ByExpiry = std::multimap<Time, ClaimPtr>;

  [[nodiscard]] bool empty() const { return by_expiry_.empty(); }
  [[nodiscard]] std::size_t size() const { return by_expiry_.size(); }
  [[nodiscard]] ByExpiry::const_iterator begin() const { return by_expiry_.begin(); }
  [[nodiscard]] ByExpiry::const_iterator end() const { return by_expiry_.end(); }
  [[nodiscard]] bool contains(std::string_view token) const { return by_token_.contains(token); }
  /// Only for a token that it contains.
  [[nodiscard]] Time expiry_of(std::string_view token) const { return by_token_.at(token)->first; }

  /// Only for a token that it doesn't contain.
  void add(const ClaimPtr& claim, Time expiry) {
    by_token_.emplace(claim->token, by_expiry_.emplace(expiry, claim));
  }

  /// Never shortens a hold. False: there is none with this token.
  bool extend(std::string_view token, Time expiry) {
    const auto found = by_token_.find(token);
    if (found == by_token_.end()) return false;
    if (expiry <= found->second->first) return true;
    auto hold = by_expiry_.extract(found->second);
    hold.key() = expiry;
    found->second = by_expiry_.insert(std::move(hold));
    return true;
  }

  bool remove(std::string_view token) {
    const auto found = by_token_.find(token);
    if (found == by_token_.end()) return false;
    const auto hold = found->second;
    by_token_.erase(found);
    by_expiry_.erase(hold);
    return true;
  }

  void remove_expired(Time now) {
    while (!empty() && begin()->first <= now) remove(begin()->second->token);
  }

 private:
  ByExpiry by_expiry_;
  std::map<std::string_view, ByExpiry::iterator> by_token_;  // The views are of the claims' tokens.
};

}  // namespace latchkey::detail::memory

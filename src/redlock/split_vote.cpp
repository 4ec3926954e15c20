#include "redlock/split_vote.hpp"

#include <map>
#include <utility>

namespace latchkey::detail::redlock {
namespace {

bool may_have(const NodeClaim& part) {
  return !part.released && (part.granted || part.acquiring);
}

}  // namespace

bool may_have_first_node(const QuorumClaim& whole, const QuorumVote& votes) {
  for (std::size_t index = 0; index < whole.parts.size(); ++index) {
    if (may_have(whole.parts[index])) return true;
    if (votes.fault(index) == nullptr) break;
  }
  return false;
}

void settle_split(Quorum& quorum, const QuorumClaimPtr& whole, Duration grace,
                  const Done<Answer>& done) {
  const std::size_t size = quorum.size();
  const auto answer = [unanswered = std::make_shared<Done<Answer>>(done)](bool ask_again) {
    if (*unanswered) std::exchange(*unanswered, nullptr)(Answer{.undecided = ask_again});
  };
  const auto vote = quorum.open({grace, true}, [size, whole, answer](const QuorumVote& votes) {
    std::size_t first = 0;
    while (first + 1 < size && votes.answer(first) == nullptr) ++first;
    answer(may_have(whole->parts[first]));
  });
  const auto nodes_by_token = std::make_shared<std::map<std::string, std::size_t>>();
  for (const std::size_t index : quorum.responsive(*vote)) {
    quorum.nodes()[index].inspect(whole->key, [=](Result<LockInfo> result) {
      if (Fault* fault = std::get_if<Fault>(&result)) return vote->cast(index, std::move(*fault));
      for (const LockInfo::Holder& holder : std::get<LockInfo>(result).holders) {
        const bool majority = ++(*nodes_by_token)[holder.token] >= majority_of(size);
        if (majority) answer(holder.token == whole->token);
      }
      vote->cast(index, true);
    });
  }
}

}  // namespace latchkey::detail::redlock

#include "zookeeper/empty_paths.hpp"

namespace latchkey::detail::zookeeper {
namespace {

constexpr std::size_t max_kept_paths = 1000;
constexpr std::size_t max_kept_bytes = std::size_t{256} * 1024;

}  // namespace

void EmptyPaths::add(std::string path, std::int64_t created) {
  bytes_ += path.size();
  kept_.push_back({std::move(path), created});
  for (; kept_.size() > max_kept_paths || bytes_ > max_kept_bytes; kept_.pop_front()) {
    bytes_ -= kept_.front().text.size();
    remove(kept_.front());
  }
}

// It reads first, because someone may have made another node at that path since. A failure needs no
// retry: the leader removes an empty container by itself.
void EmptyPaths::remove(const Path& path) {
  session_.send(requests::exists(path.text), [this, path](const Result<Reply>& result) {
    const Reply* node = std::get_if<Reply>(&result);
    if (node == nullptr || node->created != path.created || node->children > 0) return;
    session_.send(requests::remove(path.text), [](const Result<Reply>&) {});
  });
}

}  // namespace latchkey::detail::zookeeper

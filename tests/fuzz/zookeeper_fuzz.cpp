// Any bytes from a ZooKeeper server are replies or a printable fault, and any name has one path.

#include <cstdint>
#include <string>

#include "require.hpp"
#include "zookeeper/paths.hpp"
#include "zookeeper/reply.hpp"

namespace {

using fuzz::require;
using namespace latchkey::detail::zookeeper;

void check_name(std::string_view name) {
  if (const auto node = QueueNode::parse(name)) require(node->sequence >= 0, "numbers are whole");
  if (const auto key = key_of_child("", name)) {
    require(lock_path("", *key).substr(1) == name, "a child is its key's path");
  }
  if (name.empty()) return;
  const std::string child = lock_path("", name).substr(1);
  require(is_node_name(child), "ZooKeeper takes every escaped name");
  require(key_of_child("", child) == name, "a name reads back as itself");
}

void check_message(std::string_view message) {
  for (const Op op :
       {Op::connect, Op::multi, Op::get_children, Op::get_data, Op::exists, Op::ping}) {
    const auto reply = decode(op, message);
    if (!reply) continue;
    std::size_t size = reply->data.size() + reply->password.size();
    for (const std::string& name : reply->names) {
      size += 4 + name.size();
      check_name(name);
    }
    require(size <= message.size(), "a reply is no larger than its message");
    if (reply->xid == watch_xid && reply->ok()) {
      require(reply->names.size() == 1, "a watch event has a path");
    }
    const auto queue = QueueNode::in_order(reply->names);
    require(std::ranges::is_sorted(queue, {}, &QueueNode::sequence), "a queue is in order");
    const auto left = reply->time_left(std::chrono::seconds{30});
    require(left.count() >= 0 && left.count() <= 30'000, "no clock stretches a lease");
    fuzz::require_printable(reply->fault(message).cause);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string_view input{reinterpret_cast<const char*>(data), size};
  check_name(input);
  check_message(input);
  for (;;) {
    const std::size_t before = input.size();
    const auto taken = take_message(input);
    const auto* message = std::get_if<0>(&taken);
    if (message == nullptr || !*message) return 0;
    require(before == input.size() + 4 + (*message)->size(), "a message is its length and body");
    check_message(**message);
  }
}

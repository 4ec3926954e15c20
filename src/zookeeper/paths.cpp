#include "zookeeper/paths.hpp"

#include <algorithm>

#include <latchkey/detail/base/system.hpp>
#include <latchkey/detail/base/text.hpp>

#include "base/encoding.hpp"

namespace latchkey::detail::zookeeper {
namespace {

/// The length of the UTF-8 character that starts `text`, or 0 if a node's name can't have it.
std::size_t allowed_length(std::string_view text) {
  const auto point = first_code_point(text);
  if (!point || point->is_control()) return 0;
  const char32_t code = point->value;
  const bool refused = code == '/' || (code >= 0xD800 && code <= 0xF8FF) || code >= 0xFFF0;
  return refused ? 0 : point->size;
}

}  // namespace

bool is_node_name(std::string_view name) {
  if (name.empty() || name == "." || name == "..") return false;
  while (const std::size_t length = allowed_length(name)) name.remove_prefix(length);
  return name.empty();
}

std::string lock_path(std::string_view chroot, std::string_view key) {
  std::string path = std::string{chroot} + '/';
  bool reserved = key == "." || key == ".." || (chroot.empty() && key == "zookeeper");
  while (!key.empty()) {
    const std::size_t length = reserved || key.front() == '%' ? 0 : allowed_length(key);
    const auto [high, low] = hex_digits(static_cast<unsigned char>(key.front()), LetterCase::upper);
    length > 0 ? path.append(key, 0, length) : path.append({'%', high, low});
    key.remove_prefix(std::max<std::size_t>(length, 1));
    reserved = false;
  }
  return path;
}

std::optional<std::string> key_of_child(std::string_view chroot, std::string_view child) {
  std::string key;
  for (std::size_t at = 0; at < child.size(); ++at) {
    const auto escaped = child[at] == '%' ? hex_byte(child.substr(at + 1)) : std::nullopt;
    key += escaped.value_or(child[at]);
    if (escaped) at += 2;
  }
  if (lock_path(chroot, key).substr(chroot.size() + 1) != child) return std::nullopt;
  return key;
}

std::optional<QueueNode> QueueNode::parse(std::string_view name) {
  if (name.size() < sequence_digits) return std::nullopt;
  const std::string_view stem = name.substr(0, name.size() - sequence_digits);
  const auto sequence = parse_number(name.substr(stem.size()));
  if (!sequence) return std::nullopt;
  const auto ends_stem = [stem](std::string_view marker) { return stem.ends_with(marker); };
  const bool reader = ends_stem("__READ__") || ends_stem("__rlock__");
  const bool has_uuid = stem.starts_with("_c_") && stem.size() > 3 + token_size;
  return QueueNode{name, has_uuid ? name.substr(3, token_size) : name, *sequence, reader,
                   reader || std::any_of(markers.begin(), markers.end(), ends_stem)};
}

std::vector<QueueNode> QueueNode::in_order(const std::vector<std::string>& names) {
  std::vector<QueueNode> nodes;
  for (const std::string& name : names) {
    if (const auto node = parse(name)) nodes.push_back(*node);
  }
  std::ranges::sort(nodes, {}, &QueueNode::sequence);
  return nodes;
}

}  // namespace latchkey::detail::zookeeper

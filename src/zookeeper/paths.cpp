#include "zookeeper/paths.hpp"

#include <algorithm>
#include <charconv>

#include <latchkey/detail/base/system.hpp>

#include "net/url.hpp"

namespace latchkey::detail::zookeeper {
namespace {

/// The length of the UTF-8 character that starts `text`, or 0 if a node's name can't have it.
std::size_t allowed_length(std::string_view text) {
  const auto byte = [text](std::size_t at) -> unsigned {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0U;
  };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7F && byte(0) != '/' ? 1 : 0;
  if (byte(0) < 0xC2 || byte(0) > 0xEF) return 0;
  const std::size_t length = byte(0) < 0xE0 ? 2 : 3;
  unsigned code = byte(0) & (0x7FU >> length);
  for (std::size_t at = 1; at < length; ++at) {
    if ((byte(at) & 0xC0U) != 0x80) return 0;
    code = code << 6U | (byte(at) & 0x3FU);
  }
  const bool refused =
      code < (length == 2 ? 0xA0U : 0x800U) || (code >= 0xD800 && code <= 0xF8FF) || code >= 0xFFF0;
  return refused ? 0 : length;
}

}  // namespace

bool is_node_name(std::string_view name) {
  if (name.empty() || name == "." || name == "..") return false;
  while (const std::size_t length = allowed_length(name)) name.remove_prefix(length);
  return name.empty();
}

std::string lock_path(std::string_view chroot, std::string_view key) {
  constexpr std::string_view hex = "0123456789ABCDEF";
  std::string path = std::string{chroot} + '/';
  bool reserved = key == "." || key == ".." || (chroot.empty() && key == "zookeeper");
  while (!key.empty()) {
    const std::size_t length = reserved || key.front() == '%' ? 0 : allowed_length(key);
    const auto byte = static_cast<unsigned char>(key.front());
    length > 0 ? path.append(key, 0, length) : path.append({'%', hex[byte / 16], hex[byte % 16]});
    key.remove_prefix(std::max<std::size_t>(length, 1));
    reserved = false;
  }
  return path;
}

std::optional<std::string> key_of_child(std::string_view chroot, std::string_view child) {
  std::string key;
  for (std::size_t at = 0; at < child.size(); ++at) {
    auto byte = static_cast<unsigned char>(child[at]);
    if (byte == '%' && at + 2 < child.size()) {
      std::from_chars(child.data() + at + 1, child.data() + at + 3, byte, 16);
      at += 2;
    }
    key += static_cast<char>(byte);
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

#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace latchkey::detail::redis {

inline constexpr std::size_t max_reply_elements = 300'000;  // CLUSTER SLOTS, with a range per slot.

/// Follows the framing of RESP2 replies, to refuse one that is too large or too deep before hiredis
/// sees it. hiredis has no limits of its own, and allocates an array from its header alone.
class ReplyLimits {
 public:
  /// How many of these next bytes are within the limits. If not all, see `problem`.
  std::size_t accept(std::string_view bytes);
  /// Whether the bytes so far were whole replies.
  [[nodiscard]] bool between_replies() const { return size_ == 0 && line_.empty(); }
  [[nodiscard]] std::string_view problem() const { return problem_; }

 private:
  void on_line(std::string_view line);
  void on_array(std::size_t count);
  void end_element();

  std::string line_;                  // The start of a line that is not whole yet.
  std::size_t string_left_ = 0;       // Of a bulk string, with its CRLF.
  std::vector<std::size_t> missing_;  // How many elements each open array still lacks.
  std::size_t size_ = 0;              // Of this reply, as far as it has been announced.
  std::size_t elements_ = 0;
  std::string_view problem_;
};

}  // namespace latchkey::detail::redis

#include "redis/wire/reply_limits.hpp"

#include <algorithm>

#include <latchkey/detail/base/limits.hpp>

namespace latchkey::detail::redis {
namespace {

constexpr std::size_t max_reply_size = max_value_size + max_name_size;
constexpr std::size_t max_line_size = max_name_size;
constexpr std::size_t max_depth = 6;

}  // namespace

std::size_t ReplyLimits::accept(std::string_view bytes) {
  std::size_t at = 0;
  while (at < bytes.size() && problem_.empty()) {
    if (string_left_ > 0) {
      const std::size_t count = std::min(string_left_, bytes.size() - at);
      at += count;
      string_left_ -= count;
      if (string_left_ == 0) end_element();
      continue;
    }
    const std::size_t end = std::min(bytes.find('\n', at), bytes.size() - 1) + 1;
    std::string_view line = bytes.substr(at, end - at);
    if (!line_.empty() || !line.ends_with("\r\n")) line = line_.append(line);
    if (std::string_view{"+-:$*"}.find(line.front()) == std::string_view::npos) {
      problem_ = "it is not RESP2";
    } else if (line.size() > max_line_size) {
      problem_ = "a line has no end";
    } else if (line.ends_with("\r\n")) {
      on_line(line.substr(0, line.size() - 2));
      line_.clear();
    }
    if (problem_.empty()) at = end;
  }
  return at;
}

void ReplyLimits::on_line(std::string_view line) {
  const bool has_length = (line.front() == '$' || line.front() == '*') && line.substr(1) != "-1";
  const auto number = has_length ? parse_number(line.substr(1)) : 0;
  const auto length = std::min(static_cast<std::size_t>(number.value_or(0)), max_reply_size + 1);
  size_ += line.size() + (line.front() == '$' ? length : 0);
  if (!number) {
    problem_ = "a length is not a number";
  } else if (size_ > max_reply_size) {
    problem_ = "it is larger than 16 MiB";
  } else if (!has_length) {
    end_element();
  } else if (line.front() == '$') {
    string_left_ = length + 2;
  } else {
    on_array(length);
  }
}

void ReplyLimits::on_array(std::size_t count) {
  elements_ += count;
  if (missing_.size() >= max_depth) problem_ = "it is nested too deeply";
  if (elements_ > max_reply_elements) problem_ = "it has too many elements";
  count == 0 ? end_element() : missing_.push_back(count);
}

void ReplyLimits::end_element() {
  while (!missing_.empty() && --missing_.back() == 0) missing_.pop_back();
  if (missing_.empty()) size_ = elements_ = 0;
}

}  // namespace latchkey::detail::redis

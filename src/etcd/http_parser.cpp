#include "etcd/http_parser.hpp"

#include <algorithm>
#include <charconv>

#include <latchkey/detail/base/text.hpp>

namespace latchkey::detail::etcd {
namespace {

constexpr std::size_t max_body_size = std::size_t{16} * 1024 * 1024;
constexpr std::size_t max_header_size = std::size_t{64} * 1024;
constexpr std::string_view http_version = "HTTP/1.";
constexpr std::string_view http_blanks = " \t";

std::optional<std::size_t> parse_size(std::string_view text, int base) {
  std::size_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return size;
}

/// A gRPC server greets every client with an HTTP/2 SETTINGS frame: three bytes of length, and
/// then the type, 4.
bool is_http2_greeting(std::string_view bytes) {
  return bytes.size() > 3 && bytes[0] == 0 && bytes[1] == 0 && bytes[3] == 4;
}

Fault not_http() {
  return outage("the reply is not HTTP; is this an etcd server?", true);
}

}  // namespace

std::optional<Fault> HttpParser::feed(std::string_view bytes) {
  if (!started_ && is_http2_greeting(bytes)) {
    return Fault{Errc::refused,
                 "this port speaks only gRPC; use the one in etcd's --listen-client-http-urls"};
  }
  started_ = started_ || !bytes.empty();
  while (!bytes.empty() && !complete()) {
    const bool in_body = state_ == State::body_with_length || state_ == State::chunk_data ||
                         state_ == State::body_until_close;
    if (auto fault = in_body ? read_body(bytes) : read_line(bytes)) return fault;
  }
  // What follows the response would be taken for the answer to the next request.
  if (!bytes.empty()) reusable_ = false;
  return std::nullopt;
}

std::optional<std::string> HttpParser::take_body_line() {
  const std::size_t end = body_.find('\n', searched_);
  if (end == std::string::npos) {
    searched_ = body_.size();
    return std::nullopt;
  }
  std::string line = body_.substr(0, end);
  body_.erase(0, end + 1);
  searched_ = 0;
  return line;
}

std::optional<Fault> HttpParser::read_body(std::string_view& bytes) {
  const std::string_view piece = ends_at_close() ? bytes : bytes.substr(0, bytes_left_);
  if (body_.size() + piece.size() > max_body_size) {
    return outage("the reply is longer than 16 MiB", true);
  }
  body_.append(piece);
  bytes.remove_prefix(piece.size());
  header_size_ = 0;
  if (ends_at_close()) return std::nullopt;
  bytes_left_ -= piece.size();
  if (bytes_left_ == 0) state_ = state_ == State::chunk_data ? State::chunk_end : State::complete;
  return std::nullopt;
}

std::optional<Fault> HttpParser::read_line(std::string_view& bytes) {
  const std::size_t newline = bytes.find('\n');
  const std::size_t size = newline == std::string_view::npos ? bytes.size() : newline + 1;
  header_size_ += size;
  if (header_size_ > max_header_size) {
    return outage("the reply's headers are longer than 64 KiB", true);
  }
  line_.append(bytes.substr(0, size));
  bytes.remove_prefix(size);
  // Checked early, since another protocol may never send a newline.
  if (state_ == State::status_line &&
      !http_version.starts_with(std::string_view{line_}.substr(0, http_version.size()))) {
    return not_http();
  }
  if (newline == std::string_view::npos) return std::nullopt;

  line_.pop_back();
  if (line_.ends_with('\r')) line_.pop_back();
  if (!on_line(line_)) return not_http();
  line_.clear();
  return std::nullopt;
}

bool HttpParser::on_line(std::string_view line) {
  switch (state_) {
    case State::status_line:
      return on_status_line(line);
    case State::headers:
      if (!line.empty()) return on_header(line);
      on_end_of_headers();
      return true;
    case State::chunk_size: {
      const auto size = parse_size(trimmed(line.substr(0, line.find(';')), http_blanks), 16);
      bytes_left_ = size.value_or(0);
      state_ = bytes_left_ == 0 ? State::trailers : State::chunk_data;
      return size.has_value();
    }
    case State::chunk_end:
      state_ = State::chunk_size;
      return line.empty();
    default:  // A trailer. They only repeat what the body says.
      if (line.empty()) state_ = State::complete;
      return true;
  }
}

// "HTTP/1.1 200 OK"
bool HttpParser::on_status_line(std::string_view line) {
  if (line.size() < 12 || line[8] != ' ' || (line.size() > 12 && line[12] != ' ')) return false;
  status_ = static_cast<int>(parse_size(line.substr(9, 3), 10).value_or(0));
  reusable_ = line[7] == '1';
  state_ = State::headers;
  return status_ >= 100;
}

bool HttpParser::on_header(std::string_view line) {
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos) return false;
  const std::string name = lower_case(line.substr(0, colon));
  const std::string value = lower_case(trimmed(line.substr(colon + 1), http_blanks));
  if (name == "content-length") {
    const auto length = parse_size(value, 10);
    if (!length || content_length_.value_or(*length) != *length) return false;
    content_length_ = length;
  } else if (name == "transfer-encoding") {
    chunked_ = true;
    return value == "chunked";
  } else if (name == "connection" && value == "close") {
    reusable_ = false;
  }
  return true;
}

void HttpParser::on_end_of_headers() {
  if (status_ < 200) {  // An interim response: the real one follows.
    state_ = State::status_line;
    chunked_ = false;
    content_length_.reset();
  } else if (status_ == 204 || status_ == 304) {
    state_ = State::complete;
  } else if (chunked_) {
    state_ = State::chunk_size;
  } else if (content_length_) {
    bytes_left_ = *content_length_;
    state_ = bytes_left_ == 0 ? State::complete : State::body_with_length;
  } else {
    state_ = State::body_until_close;
    reusable_ = false;
  }
}

}  // namespace latchkey::detail::etcd

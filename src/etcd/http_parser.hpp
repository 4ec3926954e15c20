#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/base/fault.hpp>

namespace latchkey::detail::etcd {

/// Reads one HTTP/1.1 response from bytes that arrive in any pieces. The body may have a
/// Content-Length, be chunked with trailers, or last until the connection closes. Every length is
/// bounded.
class HttpParser {
 public:
  /// After a fault the parser, and the connection, are of no more use.
  std::optional<Fault> feed(std::string_view bytes);

  /// Whether any byte has arrived.
  [[nodiscard]] bool started() const { return started_; }
  [[nodiscard]] bool complete() const { return state_ == State::complete; }
  /// Whether the end of the connection completes the response.
  [[nodiscard]] bool ends_at_close() const { return state_ == State::body_until_close; }
  /// Whether the connection can carry another request once the response is complete.
  [[nodiscard]] bool reusable() const { return reusable_; }
  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] const std::string& body() const { return body_; }
  /// For a streamed body: removes its first line, if all of that has arrived.
  std::optional<std::string> take_body_line();

 private:
  enum class State {
    status_line,
    headers,
    body_with_length,
    body_until_close,
    chunk_size,
    chunk_data,
    chunk_end,
    trailers,
    complete,
  };

  std::optional<Fault> read_body(std::string_view& bytes);
  std::optional<Fault> read_line(std::string_view& bytes);
  /// These three give false for a malformed line.
  bool on_line(std::string_view line);
  bool on_status_line(std::string_view line);
  bool on_header(std::string_view line);
  void on_end_of_headers();

  State state_ = State::status_line;
  bool started_ = false;
  bool reusable_ = true;
  bool chunked_ = false;
  int status_ = 0;
  std::optional<std::size_t> content_length_;
  std::size_t bytes_left_ = 0;   // Of the body, or of the chunk.
  std::size_t header_size_ = 0;  // Of all lines since the last piece of the body.
  std::string line_;
  std::string body_;
  std::size_t searched_ = 0;  // The body has no newline before this.
};

}  // namespace latchkey::detail::etcd

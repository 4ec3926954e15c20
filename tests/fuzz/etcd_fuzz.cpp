// Any bytes from an etcd server are one response, however they are split, or a printable fault; and
// any body is a reply or a printable fault that repeats no secret.

#include <cstdint>
#include <string>
#include <tuple>

#include "etcd/http_parser.hpp"
#include "etcd/reply.hpp"
#include "require.hpp"

namespace {

using fuzz::require;
using namespace latchkey::detail::etcd;

constexpr std::string_view secret = "Zq7!xKv9";

void check_body(int status, std::string_view body) {
  const Response response = parse_reply(status, body, secret);
  if (const Failure* failure = std::get_if<Failure>(&response)) {
    fuzz::require_printable(failure->fault.cause);
    return require(failure->fault.cause.find(secret) == std::string::npos, "no secret is shown");
  }
  require(status == 200, "only 200 is a success");
  const auto& reply = std::get<Reply>(response);
  require(reply.revision >= 0 && reply.seconds >= 0, "revisions and TTLs are whole");
  std::size_t size = reply.token.size();
  for (const Entry& entry : reply.entries) size += entry.key.size() + entry.value.size();
  require(size <= body.size(), "a reply is no larger than its body");
}

/// None after a fault.
std::optional<HttpParser> parse(std::string_view input, std::size_t piece) {
  HttpParser parser;
  for (std::size_t at = 0; at < input.size(); at += piece) {
    if (const auto fault = parser.feed(input.substr(at, piece))) {
      fuzz::require_printable(fault->cause);
      return std::nullopt;
    }
  }
  return parser;
}

auto result_of(const HttpParser& parser) {
  return std::tuple{parser.complete(), parser.ends_at_close(), parser.reusable(), parser.status(),
                    parser.body()};
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input{reinterpret_cast<const char*>(data), size};
  check_body(200, input);
  auto whole = parse(input, size);
  for (const std::size_t piece : {std::size_t{1}, size % 13 + 2}) {
    const auto split = parse(input, piece);
    require(whole.has_value() == split.has_value(), "a fault doesn't depend on the pieces");
    require(!whole || result_of(*whole) == result_of(*split), "nor does the response");
  }
  if (!whole) return 0;

  const std::string body = whole->body();
  require(body.size() <= size, "a body is no larger than its response");
  require(!whole->complete() || whole->status() >= 200, "an interim response is not the last");
  check_body(whole->status(), body);
  std::string lines;
  while (const auto line = whole->take_body_line()) lines.append(*line).push_back('\n');
  require(lines + whole->body() == body, "a stream's lines make up its body");
  return 0;
}

#include "etcd/http_parser.hpp"

#include <string>
#include <vector>

#include "support/gtest.hpp"

namespace etcd_test {
namespace {

using latchkey::detail::etcd::HttpParser;

std::string chunked(const char* chunks) {
  return std::string{"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"}.append(chunks);
}

std::string fault_from(const std::string& bytes) {
  HttpParser parser;
  const auto fault = parser.feed(bytes);
  return fault ? fault->cause : "";
}

TEST(EtcdHttpParser, ReadsAResponseInPiecesOfAnySize) {
  const std::vector<std::string> responses{
      "HTTP/1.1 200 OK\r\ncontent-LENGTH:  5 \r\n\r\nhello",
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\nContent-Length: 5\n\nhello",
      chunked("2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\n\r\n"),
      chunked("5\r\nhello\r\n0\r\nGrpc-Trailer-Content-Type: application/grpc\r\n\r\n")};
  for (const std::string_view response : responses) {
    for (std::size_t piece = 1; piece <= response.size(); ++piece) {
      HttpParser parser;
      for (std::size_t at = 0; at < response.size(); at += piece) {
        ASSERT_FALSE(parser.complete()) << response;
        ASSERT_FALSE(parser.feed(response.substr(at, piece))) << response;
      }
      EXPECT_TRUE(parser.complete() && parser.reusable()) << response;
      EXPECT_EQ(parser.status(), 200);
      EXPECT_EQ(parser.body(), "hello");
    }
  }
}

TEST(EtcdHttpParser, KnowsWhenTheConnectionCannotBeUsedAgain) {
  for (const char* response : {"HTTP/1.1 200 OK\r\nConnection: Close\r\nContent-Length: 0\r\n\r\n",
                               "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n",
                               "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nHTTP/1.1 200 OK\r\n",
                               "HTTP/1.1 200 OK\r\n\r\nuntil the end"}) {
    HttpParser parser;
    EXPECT_FALSE(parser.feed(response)) << response;
    EXPECT_TRUE(parser.complete() || parser.ends_at_close()) << response;
    EXPECT_FALSE(parser.reusable()) << response;
  }
}

TEST(EtcdHttpParser, GivesAStreamLineByLine) {
  HttpParser parser;
  ASSERT_FALSE(parser.feed(chunked("6\r\none\ntw\r\n")));
  EXPECT_EQ(parser.take_body_line(), "one");
  EXPECT_EQ(parser.take_body_line(), std::nullopt);
  ASSERT_FALSE(parser.feed("2\r\no\n\r\n"));
  EXPECT_EQ(parser.take_body_line(), "two");
  EXPECT_EQ(parser.body(), "");
}

TEST(EtcdHttpParser, RefusesWhatIsMalformedOrTooLong) {
  const std::vector<std::string> malformed{
      "SSH",
      "\r\n",
      "HTTP/1.1\r\n",
      "HTTP/1.1 2x0 OK\r\n",
      "HTTP/1.1 2000\r\n",
      "HTTP/1.1 200 OK\r\nno colon\r\n",
      "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n",
      "HTTP/1.1 200 OK\r\nContent-Length: 99999999999999999999999\r\n",
      "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n",
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n",
      chunked("\r\n"),
      chunked("fffffffffffffffff\r\n"),
      chunked("1\r\nab\r\n")};
  for (const std::string& bytes : malformed) {
    EXPECT_THAT(fault_from(bytes), testing::HasSubstr("not HTTP")) << bytes;
  }
  const std::string filler(std::size_t{17} * 1024 * 1024, 'x');
  EXPECT_THAT(fault_from("HTTP/1.1 200 OK\r\nX: " + filler), testing::HasSubstr("64 KiB"));
  EXPECT_THAT(fault_from(chunked("0\r\n") + filler), testing::HasSubstr("64 KiB"));
  EXPECT_THAT(fault_from(chunked("ffffffff\r\n") + filler), testing::HasSubstr("16 MiB"));
}

}  // namespace
}  // namespace etcd_test

#include <string>

#include <latchkey/detail/base/text.hpp>

#include "support/outcomes.hpp"

namespace {

using latchkey::detail::printable;

TEST(Printable, KeepsText) {
  for (const char* text : {"", "order:1001 {a} ~", "größe", "锁", "🔒"}) {
    EXPECT_EQ(printable(text), text);
  }
}

TEST(Printable, EscapesWhatATerminalOrALogWouldObey) {
  EXPECT_EQ(printable({"a\0b", 3}), R"(a\x00b)");
  EXPECT_EQ(printable("\r\n\t\x1b[2J\x7f"), R"(\x0d\x0a\x09\x1b[2J\x7f)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\xc2\x9b)") << "the one-character CSI";
  EXPECT_EQ(printable("\xe2\x80\xa8"), R"(\xe2\x80\xa8)") << "line separator";
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)") << "right to left";
  EXPECT_EQ(printable(R"(\x00)"), R"(\\x00)") << "text must not pass for an escape";
}

TEST(Printable, EscapesWhatIsNotUtf8) {
  EXPECT_EQ(printable("\xff\x80"), R"(\xff\x80)");
  EXPECT_EQ(printable("\xe9t\xe9"), R"(\xe9t\xe9)") << "Latin-1";
  EXPECT_EQ(printable("\xe9\x94"), R"(\xe9\x94)") << "cut short";
  EXPECT_EQ(printable("\xc0\x8a\xe0\x80\x8a"), R"(\xc0\x8a\xe0\x80\x8a)") << "overlong";
  EXPECT_EQ(printable("\xed\xa0\x80"), R"(\xed\xa0\x80)") << "surrogate";
  EXPECT_EQ(printable("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)") << "past U+10FFFF";
}

TEST(Printable, CutsLongTextBetweenCharacters) {
  EXPECT_EQ(printable("abc", 3), "abc");
  EXPECT_EQ(printable("abcd", 3), "abc...");
  EXPECT_EQ(printable("ab锁c", 3), "ab锁...");
  EXPECT_EQ(printable(std::string(65536, 'n')), std::string(200, 'n') + "...");
}

TEST(Quote, HidesAPasswordInAKeyWithinOtherText) {
  using latchkey::detail::Begins;
  using latchkey::detail::quote;
  EXPECT_EQ(quote("user:ann@example.com"), R"("user:ann@example.com")") << "a common name";
  EXPECT_EQ(quote("ACL failure: no access to 'app-:s3cret@h'", Begins::anywhere),
            R"("ACL failure: no access to 'app-***@h'")");
  EXPECT_EQ(quote("/redis:%2F%2Fann:s3cret@h", Begins::anywhere), R"("/redis***@h")");
  const std::string script_error = "ERR Error running script: @user_script:1: @user_script: 1: no";
  EXPECT_THAT(quote(script_error, Begins::anywhere), testing::HasSubstr(script_error));
}

TEST(ErrorCodes, KeepTheirNumbersAndCompareAsErrorCodes) {
  using latchkey::Errc;
  int number = 0;
  for (const Errc code :
       {Errc::invalid_argument, Errc::unavailable, Errc::denied, Errc::refused, Errc::cancelled,
        Errc::unsupported, Errc::not_replicated, Errc::stale_fence}) {
    const latchkey::Error error{code, "why"};
    EXPECT_EQ(error.code().value(), ++number);
    EXPECT_EQ(error.code(), code);
    EXPECT_STREQ(error.code().category().name(), "latchkey");
    EXPECT_NE(error.code().message(), "unknown error");
  }
}

}  // namespace

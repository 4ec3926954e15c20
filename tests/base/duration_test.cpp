#include "base/duration.hpp"

#include "support/outcomes.hpp"

namespace {

using latchkey::detail::DurationSyntax;
using latchkey::detail::read_duration;
using Flaw = latchkey::detail::ParsedDuration::Flaw;

TEST(ReadDuration, AddsUpItsTerms) {
  const auto parsed = read_duration("1M1.5s500µs", {.units = " µs s m "});
  ASSERT_TRUE(parsed);
  EXPECT_DOUBLE_EQ(parsed.length.count(), 61'500.5);
  EXPECT_EQ(parsed.terms, 3);
}

TEST(ReadDuration, TakesOnlyWhatTheSyntaxAllows) {
  const DurationSyntax strict{.units = " s m ", .ordered = true};
  EXPECT_EQ(read_duration("5", strict).flaw, Flaw::missing_unit);
  EXPECT_EQ(read_duration("5h", strict).flaw, Flaw::unknown_unit);
  EXPECT_EQ(read_duration("5 s", strict).flaw, Flaw::malformed);
  EXPECT_EQ(read_duration("5s1m", strict).flaw, Flaw::out_of_order);

  const DurationSyntax loose{" s m h ", std::chrono::seconds{1}, " "};
  for (const char* text : {"5", "5h", " 5 s ", "5s1m"})
    EXPECT_TRUE(read_duration(text, loose)) << text;
  for (const char* text : {"", "-5", ".", "1.2.3"}) {
    EXPECT_EQ(read_duration(text, loose).flaw, Flaw::malformed) << text;
  }
  EXPECT_EQ(read_duration("1m30", loose).flaw, Flaw::missing_unit);
  EXPECT_EQ(read_duration(std::string(400, '9'), loose).flaw, Flaw::overflow);
}

}  // namespace

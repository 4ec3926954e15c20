// Small parts of the API that need no server.
#include <array>

#include <latchkey/latchkey.hpp>

#include "support/outcomes.hpp"
#include "support/socket.hpp"

namespace loop_test {
namespace {

TEST(NullPointer, IsRefusedWhereverTextIsTaken) {
  using namespace latchkey;
  const char* const unset = nullptr;
  const support::Port port;
  const Client client{port.address()};
  const std::chrono::hours hour{1};
  EXPECT_ERROR_SAYING(invalid_argument, "environment variable", Client{unset});
  EXPECT_ERROR(invalid_argument, Client{static_cast<char*>(nullptr)});
  EXPECT_ERROR(invalid_argument, Client{nullptr});
  EXPECT_ERROR(invalid_argument, Lock{client, unset});
  EXPECT_ERROR(invalid_argument, Resource::shared(unset));
  EXPECT_ERROR(invalid_argument, Resource::permit(unset, 2));
  EXPECT_ERROR(invalid_argument, Mutex{client, unset});
  EXPECT_ERROR(invalid_argument, RecursiveMutex{client, unset});
  EXPECT_ERROR(invalid_argument, SharedMutex{client, unset});
  EXPECT_ERROR(invalid_argument, Election{client, unset});
  EXPECT_ERROR(invalid_argument, Election{client, "e"}.campaign(unset));
  EXPECT_ERROR(invalid_argument, inspect(client, unset));
  EXPECT_ERROR(invalid_argument, fenced_get(client, unset, 1));
  EXPECT_ERROR(invalid_argument, fenced_set(client, "v", unset, 1));
  EXPECT_ERROR(invalid_argument, run_once(client, unset, hour, [] {}));
  EXPECT_ERROR(invalid_argument, single_flight(client, unset, hour, [] { return ""; }));
  EXPECT_ERROR(invalid_argument, single_flight_invalidate(client, unset));
}

TEST(TextParameter, TakesWhatAStringViewDoes) {
  struct Name {
    operator std::string_view() const { return "abc"; }
  };
  const auto text = [](latchkey::StringView view) { return std::string{view}; };
  std::array<char, 8> buffer{"abc"};
  EXPECT_EQ(text(Name{}), "abc");
  EXPECT_EQ(text(buffer.data()), "abc");
  EXPECT_EQ(text({"abcd", 3}), "abc");
  EXPECT_EQ(text(std::string{"a\0c", 3}).size(), 3);
  EXPECT_EQ(text({}), "");
}

TEST(ErrorParts, TheCauseIsApartFromTheLockTheServerAndTheCode) {
  const support::Port port;
  const latchkey::Client client{port.address(), {.timeout = std::chrono::milliseconds{50}}};
  const auto error = support::error_from([&] { const latchkey::Lock lock{client, "a: b"}; });
  ASSERT_TRUE(error);
  EXPECT_FALSE(error->cause().empty());
  EXPECT_EQ(error->message(),
            "cannot acquire \"a: b\" on " + port.address() + ": " + std::string{error->cause()});
  EXPECT_EQ(error->what(), std::string{error->message()} + ": unavailable");

  const auto early = support::error_from([&] { const latchkey::Lock lock{client, ""}; });
  ASSERT_TRUE(early);
  EXPECT_EQ(early->cause(), early->message());
  static_assert(std::is_nothrow_copy_constructible_v<latchkey::Error>);
}

TEST(Names, AreThoseOfTheEnumerators) {
  using latchkey::ReleaseResult;
  using latchkey::RunOnceResult;
  EXPECT_EQ(to_string(ReleaseResult::released), "released");
  EXPECT_EQ(to_string(ReleaseResult::lost), "lost");
  EXPECT_EQ(to_string(ReleaseResult::unknown), "unknown");
  EXPECT_EQ(to_string(ReleaseResult::not_held), "not_held");
  EXPECT_EQ(to_string(RunOnceResult::ran), "ran");
  EXPECT_EQ(to_string(RunOnceResult::running), "running");
  EXPECT_EQ(to_string(RunOnceResult::done), "done");
}

TEST(Version, IsThatOfThePackage) {
  EXPECT_STREQ(LATCHKEY_VERSION_STRING, PACKAGE_VERSION);
}

}  // namespace
}  // namespace loop_test

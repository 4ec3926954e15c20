#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

// A skipped test proves nothing, so it fails the run. The result is printed without GoogleTest's
// marker, which CTest would take as leave to ignore the exit status.
namespace {

class RefuseSkips : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Skipped()) {
      std::cerr << test.name() << " skipped itself, which counts as a failure\n";
      std::_Exit(EXIT_FAILURE);
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new RefuseSkips);
  return RUN_ALL_TESTS();
}

// Never built. `check diagnostics` expects exactly the warnings and errors that the comments name.
#include <coroutine>
#include <functional>
#include <future>
#include <optional>

#include <latchkey/latchkey.hpp>

using namespace std::chrono_literals;
using namespace latchkey;

struct Task {
  struct promise_type;
};
Task coroutine();
Task coroutine_with_lock(Lock&);

void job();
void lead(const Leadership&);
template <class T>
void use(const T&);

void mistakes(const Client& client, const Election& election, FenceGuard& guard) {
  Lock{client, "x"};                                              // warning
  Lock(client, "x", {.fencing = true});                           // warning
  Lock::try_acquire(client, "x");                                 // warning
  use(Lock{client, "x"}.fence());                                 // error
  use(Lock{client, "x"}.fence("x"));                              // error
  if (Lock::try_acquire(client, "x").held()) job();               // error
  if (Lock::try_acquire(client, "x")) job();                      // error
  Lock::try_acquire(client, "x").empty();                         // error
  if (Lock{client, "x"}.downgrade()) job();                       // error
  Mutex{client, "x"};                                             // warning
  RecursiveMutex{client, "x"};                                    // warning
  SharedMutex{client, "x"};                                       // warning
  election.campaign("me");                                        // warning
  if (election.campaign("me")) job();                             // error
  if (!election.campaign("me")) return;                           // error
  run_once(client, "x", 1h, coroutine);                           // error
  run_once(client, "x", 1h, coroutine_with_lock);                 // error
  use(try_run_once(client, "x", 1h, coroutine));                  // error
  const std::optional<Leadership> old = election.campaign("me");  // error
  guard.run(1, coroutine);                                        // error
}

CampaignResult correct(const Client& client, const Election& election, FenceGuard& guard) {
  if (const Lock lock = Lock::try_acquire(client, "x")) use(lock.fence());
  Lock lock{client, std::string{"x"}};
  if (lock.held() && !lock.empty()) use(lock.token());
  use(Lock{client, "x"}.release());
  use(Client{std::string{"host:1"}});

  while (const auto leadership = election.campaign("me")) use(leadership->fence());
  lead(*election.campaign("me"));
  auto won = election.campaign(std::string{"me"});
  if (won) won->resign();
  won = {};
  const std::future<CampaignResult> later = std::async([&] { return election.campaign("me"); });
  use(std::mem_fn(&Lock::token)(lock));
  use(std::mem_fn(&Lock::lost)(lock));

  const bool ran =
      run_once(client, "x", 1h, job) || run_once(client, "x", 1h, [](auto&) { return 1; });
  use(guard.run(1, [ran] { return ran; }));
  return election.campaign("me");
}

// Every feature, through each interface that has it, beside what one would write with hiredis.
//
// The arguments are the round trip in microseconds that is added to loopback's, and the size of
// names, owners and values. On a slow link the ratio to `round_trip` counts round trips.

#include <asio.hpp>
#include <future>
#include <mutex>
#include <shared_mutex>

#include <latchkey/latchkey.h>
#include <latchkey/asio.hpp>

#include "harness.hpp"
#include "raw.hpp"
#include "support/fault_proxy.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace bench {
namespace {

using latchkey::Lock;
using latchkey::Resource;

class Features {
 public:
  explicit Features(const benchmark::State& state)
      : delay_{state.range(0)}, size_{static_cast<std::size_t>(state.range(1))} {
    link_.delay(delay_ / 2);
    client_.ping();
  }

  void run(benchmark::State& state) {
    add("round_trip", "", [this] { raw_.call({"PING"}); });
    add("raw", "", [this] { raw_.cycle(raw_name_); });
    add_lock_kinds();
    add_c_api();
    add_lock_recipes();
    add_periods();
    add_cache();
    compare(state, std::move(variants_), 12s, delay_.count() > 0 ? 4 : 20);
  }

 private:
  void add(std::string label, std::string baseline, std::function<void()> cycle) {
    variants_.push_back({std::move(label), std::move(cycle), std::move(baseline)});
  }

  [[nodiscard]] std::string name(std::string start) const {
    start.resize(std::max(start.size(), std::min<std::size_t>(size_, 1000)), '.');
    return start;
  }
  std::string new_name() { return name("new" + std::to_string(++names_)); }

  /// Through the blocking calls, the asynchronous ones and Asio.
  void add_kind(const std::string& label, const std::string& baseline, const Resource& resource,
                const latchkey::LockOptions& options) {
    add(label, baseline, cycle_of(client_, resource, options));
    add("asynchronous_" + label, baseline, [=, this] {
      const auto result = std::make_shared<std::promise<latchkey::ReleaseResult>>();
      latchkey::async_acquire(
          client_, resource, 0s, options, [result](const std::exception_ptr&, Lock lock) {
            latchkey::async_release(std::move(lock),
                                    [result](auto ended) { result->set_value(ended); });
          });
      require(result->get_future().get() == latchkey::ReleaseResult::released, "a release");
    });
    add("asio_" + label, baseline, [=, this] {
      const latchkey::AsioClient locks{context_.get_executor(), client_};
      auto result = latchkey::ReleaseResult::unknown;
      locks.async_acquire(resource, 0s, options, [&](const std::exception_ptr&, Lock lock) {
        locks.async_release(std::move(lock),
                            [&](latchkey::ReleaseResult ended) { result = ended; });
      });
      context_.restart();
      context_.run();
      require(result == latchkey::ReleaseResult::released, "a release");
    });
  }

  void add_lock_kinds() {
    add_kind("lock", "raw", name("lock"), options_);
    add_kind("fenced", "raw", name("fenced"), {.fencing = true, .owner = options_.owner});
    add_kind("reader", "raw", Resource::shared(name("reader")), options_);
    add_kind("permit", "raw", Resource::permit(name("permit"), 4), options_);

    std::vector<std::string> several;
    while (several.size() < (size_ > 1000 ? 100 : 3)) several.push_back(new_name());
    add_kind("all", "raw_all", Resource::all(several), options_);
    std::vector<Raw::Name> keys;
    keys.reserve(several.size());
    for (const std::string& each : several) keys.emplace_back("", each);
    add("raw_all", "", [this, keys]() mutable {
      for (Raw::Name& key : keys) raw_.send_acquire(key);
      for (std::size_t count = keys.size(); count > 0; --count) raw_.receive();
      for (const Raw::Name& key : keys) raw_.send_release(key);
      for (std::size_t count = keys.size(); count > 0; --count) raw_.receive();
    });
  }

  void add_c_api() {
    latchkey_client* made = nullptr;
    require(latchkey_client_new(url_.c_str(), nullptr, &made, nullptr) == LATCHKEY_OK,
            "a C client");
    const std::shared_ptr<latchkey_client> client{made, latchkey_client_free};
    const auto add_c = [&](const std::string& label, void (*choose)(latchkey_lock_options&)) {
      latchkey_lock_options options = LATCHKEY_LOCK_OPTIONS_INIT;
      options.owner = options_.owner.c_str();
      choose(options);
      add(label, "raw", [client, options, own = name(label)] {
        latchkey_lock* lock = nullptr;
        require(
            latchkey_acquire(client.get(), own.c_str(), 0, &options, &lock, nullptr) == LATCHKEY_OK,
            "a free lock");
        latchkey_lock_free(lock);
      });
    };
    add_c("c_lock", [](latchkey_lock_options&) {});
    add_c("c_fenced", [](latchkey_lock_options& options) { options.fencing = true; });
    add_c("c_reader", [](latchkey_lock_options& options) { options.flags = LATCHKEY_SHARED; });
    add_c("c_permit", [](latchkey_lock_options& options) { options.permits = 4; });
  }

  void add_lock_recipes() {
    add("mutex", "raw", [this] { const std::lock_guard guard{mutex_}; });
    add("shared_mutex", "raw", [this] { const std::shared_lock guard{mutex_}; });
    add("background_release", "raw",
        [this, client = latchkey::Client{url_, {.background_release = true}},
         own = name("background")] {
          const Lock lock{client, own, options_};
        });
    add("election", "raw", [this, election = latchkey::Election{client_, name("election")}] {
      const auto leadership = election.campaign(options_.owner);
      require(static_cast<bool>(leadership), "a leadership");
    });
    add("hand_off", "raw_hand_off", [this, own = name("hand_off")] {
      Lock lock{client_, own, options_};
      lock = Lock::adopt(client_, lock.detach(), options_);
      require(lock.held(), "an adoption");
    });
    add("raw_hand_off", "", [this] {
      require(raw_.try_acquire(raw_name_), "a free lock");
      raw_.call({"SET", raw_name_.key, raw_name_.token, "XX", "PX", "30000"});
      raw_.release(raw_name_);
    });
  }

  // By hand, a run is a marker and a lock, and a skip is a marker that is there already.
  void add_periods() {
    const auto nothing = [] {};
    const latchkey::RunOnceOptions options{.tolerance = 0s, .lock = options_};
    add("raw_run", "", [this] {
      raw_.call({"SET", new_name(), raw_name_.token, "NX", "PX", "500"});
      raw_.cycle(raw_name_);
    });
    add("raw_skip", "", [this, own = name("raw_done")] {
      raw_.call({"SET", own, raw_name_.token, "NX", "PX", "60000"});
    });
    add("run_once", "raw_run", [=, this] {
      require(latchkey::run_once(client_, new_name(), 500ms, nothing, options), "a run");
    });
    add("try_run_once", "raw_run", [=, this] {
      require(latchkey::try_run_once(client_, new_name(), 500ms, nothing, options) ==
                  latchkey::RunOnceResult::ran,
              "a run");
    });
    latchkey::run_once(client_, name("done"), 1h, nothing);
    add("try_run_once_skip", "raw_skip", [=, this, own = name("done")] {
      require(latchkey::try_run_once(client_, own, 1h, nothing) == latchkey::RunOnceResult::done,
              "a skip");
    });
  }

  void add_cache() {
    const auto fetch = [this](const std::string& key, std::chrono::milliseconds ttl) {
      const auto value = latchkey::single_flight(client_, key, ttl, [this] { return value_; });
      require(value && value->size() == value_.size(), "the entry");
    };
    fetch(name("hit"), 1h);
    add("hit", "raw_hit", [fetch, own = name("hit")] { fetch(own, 1h); });
    add("raw_hit", "", [this, own = name("hit")] {
      require(raw_.call({"GET", own})->len == value_.size(), "the entry");
    });
    add("miss", "raw_miss", [this, fetch] { fetch(new_name(), 50ms); });
    add("raw_miss", "", [this] {
      const std::string key = new_name();
      raw_.call({"GET", key});
      require(raw_.try_acquire(raw_name_), "a free lock");
      raw_.call({"SET", key, value_, "PX", "50"});
      raw_.release(raw_name_);
    });
  }

  const std::chrono::microseconds delay_;
  const std::size_t size_;
  const support::RedisServer server_;
  support::FaultProxy link_{server_.port()};
  const std::string url_ = delay_.count() > 0 ? link_.url() : server_.url();
  const std::string value_ = std::string(size_, 'v');
  const latchkey::LockOptions options_{.owner = size_ > 1000 ? name("owner") : ""};
  const latchkey::Client client_{url_};
  latchkey::SharedMutex mutex_{client_, name("mutex"), options_};
  Raw raw_{url_};
  Raw::Name raw_name_{"", name("raw")};
  asio::io_context context_;
  long names_ = 0;
  std::vector<Variant> variants_;
};

void features(benchmark::State& state) {
  Features{state}.run(state);
}

/// A whole process for each lock, beside flock(1).
void program(benchmark::State& state) {
  const support::RedisServer server;
  support::FaultProxy link{server.port()};
  link.delay(std::chrono::microseconds{state.range(0)} / 2);
  const std::string url = state.range(0) > 0 ? link.url() : server.url();
  const support::TempDir dir;
  const auto running = [](const std::vector<std::string>& words) {
    return [words] { require(support::run(words).status == 0, "a command that works"); };
  };
  const auto run = [&](const std::string& option, const std::string& name) {
    return running({LATCHKEY_PROGRAM, "run", "--url", url, option, name, "--", "true"});
  };
  long periods = 0;
  compare(state,
          {{"flock", running({"flock", dir.file("lock"), "true"})},
           {"run", run("--exclusive", "job")},
           {"run_large", run("--owner=" + std::string(900, 'o'), std::string(1000, 'n'))},
           {"no_fence", run("--no-fence", "job")},
           {"reader", run("--shared", "job")},
           {"permit", run("--permits=4", "job")},
           {"once_per", [&] { run("--once-per=1h", "new" + std::to_string(++periods))(); }},
           {"once_per_skip", running({LATCHKEY_PROGRAM, "run", "--url", url, "--once-per=1h", "-E0",
                                      "once", "--", "true"})}},
          4s, 4);
}

const auto* const features_case =
    add_case("features", features) -> ArgsProduct({{0, 1000}, {8, 1'000'000}});
const auto* const program_case = add_case("program", program) -> Arg(0) -> Arg(1000);

}  // namespace
}  // namespace bench

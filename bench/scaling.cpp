// Do traffic, time and memory grow linearly? Each case does the same work at a size and at ten
// times that, on servers of its own, and gives the ratios. Linear is 10.

#include <sys/socket.h>

#include <deque>
#include <memory>

#include <latchkey/etcd.hpp>
#include <latchkey/list.hpp>
#include <latchkey/redlock.hpp>
#include <latchkey/testing.hpp>
#include <latchkey/zookeeper.hpp>

#include "overload.hpp"
#include "support/etcd_cluster.hpp"
#include "support/redis_cluster.hpp"
#include "support/zookeeper_ensemble.hpp"

namespace {

std::atomic<bool> counting{false};
std::atomic<ssize_t> socket_bytes{0};

ssize_t counted(ssize_t bytes) {
  if (bytes > 0 && counting.load(std::memory_order_relaxed)) socket_bytes += bytes;
  return bytes;
}

}  // namespace

// The linker sends the library's calls here.
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,*-identifier-naming)
extern "C" {
ssize_t __real_send(int fd, const void* bytes, std::size_t size, int flags);
ssize_t __real_recv(int fd, void* bytes, std::size_t size, int flags);

ssize_t __wrap_send(int fd, const void* bytes, std::size_t size, int flags) {
  return counted(__real_send(fd, bytes, size, flags));
}

ssize_t __wrap_recv(int fd, void* bytes, std::size_t size, int flags) {
  return counted(__real_recv(fd, bytes, size, flags));
}
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,*-identifier-naming)

namespace bench::scaling {
namespace {

using latchkey::Client;
using latchkey::Lock;
using Connect = std::function<Client()>;

const latchkey::ClientOptions patient{.timeout = 30s};
const latchkey::LockOptions lasting{.ttl = 10min};

/// Returns the heap in use at the height of the work.
using Work = double (*)(const Client& client, const Client& other, std::size_t size);

// So many wait for one name, and each is served.
double waiters(const Client& client, const Client& other, std::size_t size) {
  Lock holder{other, "lock"};
  std::atomic<std::size_t> ended{0};
  std::atomic<std::size_t> served{0};
  for (std::size_t index = 0; index < size; ++index) {
    latchkey::async_acquire(client, "lock", 4min, {}, [&](const std::exception_ptr&, Lock lock) {
      if (lock.release() == latchkey::ReleaseResult::released) ++served;
      ++ended;
    });
  }
  // It comes after their first attempts. Polling `inspect` would add traffic of its own.
  client.ping();
  const double heap = heap_bytes();
  holder.release();
  wait_for([&] { return ended == size; });
  require(served == size, "that every waiter is served");
  return heap;
}

// So many read one name, and each is broken.
double holders(const Client& client, const Client& other, std::size_t size) {
  std::vector<Lock> readers;
  while (readers.size() < size) {
    readers.emplace_back(client, latchkey::Resource::shared("lock"),
                         latchkey::LockOptions{.ttl = 10min, .owner = "web-1"});
  }
  const double heap = heap_bytes();
  for (const auto& holder : latchkey::inspect(other, "lock").holders) {
    require(latchkey::break_lock(other, "lock", holder.token), "that each reader is broken");
  }
  release_all(readers);
  return heap;
}

double list_and_release(const Client& other, std::vector<Lock> locks) {
  const double heap = heap_bytes();
  require(latchkey::list(other, "[0-9]*").size() == locks.size(), "every lock in the list");
  release_all(locks);
  return heap;
}

// So many names are taken, listed and released.
double names(const Client& client, const Client& other, std::size_t size) {
  return list_and_release(other, take(client, size, lasting));
}

// The same for 100 names of so many bytes.
double lengths(const Client& client, const Client& other, std::size_t size) {
  std::vector<Lock> locks;
  while (locks.size() < 100) {
    locks.emplace_back(client, std::to_string(locks.size()) + std::string(size, 'n'), lasting);
  }
  return list_and_release(other, std::move(locks));
}

struct Cost {
  double seconds = 0;
  double bytes = 0;
  double heap = 0;
  double bystanders_lost = 0;
};

Cost cost_of(Work work, const Connect& connect, std::size_t size) {
  const Client client = connect();
  const Client other = connect();
  const Bystanders bystanders{client, other};
  const double heap_before = heap_bytes();
  socket_bytes = 0;
  counting = true;
  const auto start = Clock::now();
  const double heap = work(client, other, size);
  counting = false;
  return {seconds_since(start), static_cast<double>(socket_bytes), heap - heap_before,
          bystanders.lost()};
}

void compare(benchmark::State& state, Work work, const Connect& connect) {
  const std::size_t size = size_of(state);
  const Cost warm_up = cost_of(work, connect, size);
  const Cost usual = cost_of(work, connect, size);
  const Cost tenfold = cost_of(work, connect, 10 * size);
  const auto report = [&](const std::string& name, double Cost::*figure) {
    state.counters[name] = usual.*figure;
    state.counters[name + ".ratio"] = tenfold.*figure / usual.*figure;
  };
  report("seconds", &Cost::seconds);
  report("heap", &Cost::heap);
  if (usual.bytes > 0) report("bytes", &Cost::bytes);  // The test store has no socket.
  state.counters["bystanders_lost"] =
      warm_up.bystanders_lost + usual.bystanders_lost + tenfold.bystanders_lost;
}

/// Each starts its servers, which live as long as the result.
template <class Servers>
Connect on_redis() {
  return [servers = std::make_shared<Servers>()] { return Client{servers->url(), patient}; };
}

Connect on_redlock() {
  return [servers = std::make_shared<std::deque<support::RedisServer>>(3)] {
    std::vector<std::string> urls;
    for (const support::RedisServer& server : *servers) urls.push_back(server.url());
    return latchkey::redlock::connect(urls, patient);
  };
}

Connect on_etcd() {
  return [servers = std::make_shared<support::EtcdCluster>()] {
    return latchkey::etcd::connect(servers->url(), patient);
  };
}

Connect on_zookeeper() {
  return [servers = std::make_shared<support::ZooKeeperEnsemble>()] {
    return latchkey::zookeeper::connect(servers->url() + "/locks", patient);
  };
}

Connect on_test_store() {
  return [store = latchkey::testing::Store{}] { return store.client(patient); };
}

struct Store {
  std::string name;
  Connect (*start)();
  int usual_count;
  bool has_readers;
  int usual_length = 3000;
};

bool add_cases() {
  for (const Store& store :
       {Store{"redis", on_redis<support::RedisServer>, 2000, true},
        Store{"cluster", on_redis<support::RedisCluster>, 2000, true},
        Store{"redlock", on_redlock, 500, false}, Store{"etcd", on_etcd, 100, false},
        Store{"zookeeper", on_zookeeper, 100, false, 100},
        Store{"test_store", on_test_store, 2000, true}}) {
    const auto add = [&store](const char* name, Work work, int size) {
      const auto body = [work, start = store.start](benchmark::State& state) {
        compare(state, work, start());
      };
      add_case(("scaling/" + store.name + '/' + name).c_str(), body)->Arg(size);
    };
    add("waiters", waiters, store.usual_count);
    if (store.has_readers) add("holders", holders, store.usual_count);
    add("names", names, store.usual_count);
    add("lengths", lengths, store.usual_length);
  }
  return true;
}

const bool cases_added = add_cases();

}  // namespace
}  // namespace bench::scaling

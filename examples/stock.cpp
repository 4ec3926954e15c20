// Several processes sell one stock, first without a lock and then with one. Then a seller is
// stopped for longer than its lease, and the fence refuses its late write.
//
// scripts/demo passes the process ID of its Redis. Then there is one more sale, in the middle of
// which that process is killed, and the script starts it again without its data.
//
// This process is the warehouse, standing in for a database, and the sellers are its children.
// Redis keeps only the lock. All that is left there afterwards is a fence counter and the record of
// the restart grace, under the prefix.

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <latchkey/latchkey.hpp>

using namespace std::chrono_literals;

namespace {

constexpr int units = 1000;
constexpr std::size_t seller_count = 4;
constexpr int refused = -1;

void require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error{otherwise};
}

struct Request {
  std::int64_t fence = 0;
  std::optional<int> new_stock = {};  // Empty: only read it.
};

/// A seller's line to the warehouse.
struct Line {
  int socket;

  /// The stock after the request, or `refused`.
  int ask(Request request) const {
    int stock = 0;
    require(
        send(socket, &request, sizeof request, 0) > 0 && recv(socket, &stock, sizeof stock, 0) > 0,
        "the warehouse has gone");
    return stock;
  }
};

/// Reads, works, and writes: only right if nobody else does so at the same time.
bool sell_one(Line warehouse, std::int64_t fence = 0) {
  const int stock = warehouse.ask({fence});
  if (stock <= 0) return false;
  std::this_thread::sleep_for(100us);
  return warehouse.ask({fence, stock - 1}) != refused;
}

struct Seller {
  pid_t pid;
  int socket;
};

Seller start_seller(const std::function<void(Line)>& work) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0, "cannot open a socket");
  const pid_t pid = fork();
  require(pid >= 0, "cannot start a process");
  close(ends[pid == 0 ? 0 : 1]);
  if (pid > 0) return {pid, ends[0]};

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    work(Line{ends[1]});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    _exit(EXIT_FAILURE);
  }
  _exit(EXIT_SUCCESS);
}

class Warehouse {
 public:
  explicit Warehouse(int stock) : stock_{stock} {}
  int sold() const { return sold_; }

  /// Answers one request. False if the seller has gone instead.
  bool answer(const Seller& seller) {
    Request request;
    if (recv(seller.socket, &request, sizeof request, 0) <= 0) return false;
    int reply = refused;
    try {
      reply = guard_.run(request.fence, [&] {
        if (request.new_stock) ++sold_;
        return stock_ = request.new_stock.value_or(stock_);
      });
    } catch (const latchkey::Error& error) {
      std::cout << "   The warehouse refuses a write: " << error.what() << '\n';
    }
    return send(seller.socket, &reply, sizeof reply, MSG_NOSIGNAL) > 0;
  }

  /// Answers until all of them have ended.
  void serve(const std::vector<Seller>& sellers) {
    std::vector<pollfd> lines(sellers.size());
    for (std::size_t at = 0; at < lines.size(); ++at) lines[at] = {sellers[at].socket, POLLIN, 0};
    for (std::size_t open = lines.size(); open > 0;) {
      require(poll(lines.data(), lines.size(), -1) > 0, "cannot poll");
      for (std::size_t at = 0; at < lines.size(); ++at) {
        if (lines[at].revents == 0 || answer(sellers[at])) continue;
        int status = 0;
        require(waitpid(sellers[at].pid, &status, 0) > 0 && status == 0, "a seller failed");
        close(std::exchange(lines[at].fd, -1));
        --open;
      }
    }
  }

 private:
  latchkey::FenceGuard guard_;
  int stock_;
  int sold_ = 0;
};

/// How many units the sellers sell if each goes on until its `sale` fails.
int sell_out(const std::function<bool(Line)>& sale) {
  std::vector<Seller> sellers(seller_count);
  for (Seller& seller : sellers) {
    seller = start_seller([&](Line warehouse) {
      while (sale(warehouse)) {
      }
    });
  }
  Warehouse warehouse{units};
  warehouse.serve(sellers);
  const int extra = warehouse.sold() - units;
  std::cout << "   Sold " << warehouse.sold() << " of " << units << ": "
            << (extra == 0 ? "exact" : "oversold by " + std::to_string(extra)) << ".\n";
  return warehouse.sold();
}

int sell_out_past_a_restart(const latchkey::Client& redis, pid_t server) {
  return sell_out([&](Line warehouse) {
    const latchkey::Lock lock{redis, "stock"};
    const int stock = warehouse.ask({});
    if (stock == units / 2 && kill(server, SIGKILL) == 0) {
      std::cout << "   A seller has the lock and sees " << stock
                << " units left. Redis is killed.\n";
      std::this_thread::sleep_for(2s);  // Time for the others to get in, if they could.
      std::cout << "   2 s later the seller " << (lock.held() ? "still has" : "has lost")
                << " the lock, and sells its unit.\n";
    }
    return stock > 0 && warehouse.ask({.new_stock = stock - 1}) != refused;
  });
}

int sell_the_last_unit_past_a_pause(const latchkey::Client& redis) {
  Warehouse warehouse{1};

  const Seller slow = start_seller([&](Line line) {
    const latchkey::Lock lock{redis, "stock", {.ttl = 1s, .fencing = true}};
    const int stock = line.ask({lock.fence()});
    std::cout << "   A locks for 1 s with fence " << lock.fence() << ", and sees " << stock
              << " unit left.\n";
    std::raise(SIGSTOP);
    std::cout << "   A wakes up, and goes on to sell the unit that it saw.\n";
    line.ask({lock.fence(), stock - 1});
  });
  int status = 0;
  require(warehouse.answer(slow) && waitpid(slow.pid, &status, WUNTRACED) > 0 && WIFSTOPPED(status),
          "a seller failed");
  std::cout << "   A (process " << slow.pid << ") is stopped by SIGSTOP, watchdog and all.\n";

  warehouse.serve({start_seller([&](Line line) {
    const latchkey::Lock lock{redis, "stock", {.fencing = true}};
    require(sell_one(line, lock.fence()), "B could not sell");
    std::cout << "   A's lease runs out. B locks with fence " << lock.fence()
              << ", and sells the unit.\n";
  })});

  kill(slow.pid, SIGCONT);
  warehouse.serve({slow});
  std::cout << "   Sold " << warehouse.sold() << " of 1.\n";
  return warehouse.sold();
}

}  // namespace

int main(int argc, char** argv) try {
  const pid_t server = argc > 1 ? std::stoi(argv[1]) : 0;
  require(argc == 1 || server > 1, "usage: example_stock [REDIS_PID]");
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379",
                               {.prefix = "latchkey-example:"}};
  redis.ping();
  std::cout << std::unitbuf;  // Several processes write to it.

  std::cout << "\n1. " << seller_count << " processes sell " << units << " units without a lock\n";
  const int without_lock = sell_out([](Line warehouse) { return sell_one(warehouse); });

  std::cout << "\n2. The same, with a lock around each sale\n";
  const int with_lock = sell_out([&](Line warehouse) {
    const latchkey::Lock lock{redis, "stock"};
    return sell_one(warehouse);
  });

  std::cout << "\n3. A holder is paused past its TTL\n";
  const int past_a_pause = sell_the_last_unit_past_a_pause(redis);

  require(without_lock > units && with_lock == units && past_a_pause == 1, "unexpected totals");

  if (server != 0) {
    std::cout << "\n4. The same sale as in 2, but Redis is killed and restarts empty\n";
    require(sell_out_past_a_restart(redis, server) == units, "unexpected total");
  }
  std::cout
      << "\nThe lock made the count exact, and the fence kept it so when the lease ran out.\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}

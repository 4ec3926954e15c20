// Threads and processes take turns through the standard lock guards.

#include <cstdlib>
#include <iostream>
#include <mutex>
#include <thread>

#include <latchkey/mutex.hpp>

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};

  int invoices = 0;
  latchkey::Mutex mutex{redis, "invoice-numbers"};
  const auto issue_invoice = [&] {
    const std::lock_guard guard{mutex};
    if (mutex.held()) ++invoices;
  };
  {
    const std::jthread one{issue_invoice};
    const std::jthread two{issue_invoice};
  }

  latchkey::RecursiveMutex ledger{redis, "ledger"};
  const std::scoped_lock both{mutex, ledger};
  const std::lock_guard again{ledger};  // The same thread, so no request is sent.

  std::cout << "issued " << invoices << " invoices\n";
  return invoices == 2 && ledger.held() ? EXIT_SUCCESS : EXIT_FAILURE;
}

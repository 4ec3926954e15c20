// A job scheduler. Run several copies: one leads and runs the periodic jobs, and all answer
// GET /report, /export, /ready and /metrics. docs/operations.md says how to run it under
// Kubernetes.
//
// It reads LATCHKEY_URL, HOSTNAME, LISTEN_ADDRESS, PORT, PERIOD_MS, TTL_MS and EXPORTS.

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <mutex>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <latchkey/latchkey.hpp>

#include "http.hpp"
#include "scheduler.hpp"

namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

void log_line(const std::string& text) {
  static std::mutex mutex;
  const std::lock_guard guard{mutex};
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  std::cout << std::chrono::floor<milliseconds>(now).count() << ' ' << text << '\n' << std::flush;
}

/// The sleeps stand for work.
std::vector<service::Job> jobs(const latchkey::Client& redis, milliseconds period) {
  return {{"invoices", period,
           [redis](std::int64_t fence, const std::stop_token& lost) {
             if (!service::sleep_for(50ms, lost)) throw std::runtime_error{"the term has ended"};
             latchkey::fenced_set(redis, "invoices", "sent", fence);
           }},
          {"refresh", 2 * period, [redis](std::int64_t /*fence*/, const std::stop_token& /*lost*/) {
             latchkey::single_flight_invalidate(redis, "cache:report");
           }}};
}

void export_data() {
  log_line("export begins");
  std::this_thread::sleep_for(50ms);
  log_line("export ends");
}

void serve_until_signalled() {
  // Before any thread starts, so that only `sigwait` gets them.
  sigset_t signals{};
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const latchkey::Metrics metrics{
      {.group = [](std::string_view name) { return std::string{name}; }}};
  const auto on_event = [metrics](const latchkey::Event& event) {
    metrics(event);
    if (event.warning()) log_line("warning: " + event.message);
  };
  const latchkey::Client redis{setting("LATCHKEY_URL", "redis://127.0.0.1:6379"),
                               {.prefix = "scheduler:", .on_event = on_event}};
  metrics.track(redis);

  const service::Scheduler scheduler{
      redis,
      {.instance = setting("HOSTNAME", "scheduler"),
       .ttl = milliseconds{std::stoi(setting("TTL_MS", "10000"))},
       .exports = std::stoi(setting("EXPORTS", "2")),
       .log = log_line},
      jobs(redis, milliseconds{std::stoi(setting("PERIOD_MS", "60000"))})};

  const std::stop_source shutdown;
  const auto answer = [&,
                       stop = shutdown.get_token()](const std::string& path) -> service::Response {
    try {
      if (path == "/metrics") return {200, metrics.text()};
      if (path == "/ready") {
        const latchkey::Health health = redis.health();
        return {health && !stop.stop_requested() ? 200 : 503, health.message};
      }
      if (path == "/report") {
        const auto report = scheduler.report(stop);
        return {report ? 200 : 429, report.value_or("")};
      }
      if (path == "/export") return {scheduler.run_export(export_data, 5s, stop) ? 200 : 429, ""};
      return {404, ""};
    } catch (const latchkey::Error& error) {
      return {503, error.what()};
    }
  };
  const service::HttpServer server{setting("LISTEN_ADDRESS", "127.0.0.1"),
                                   std::stoi(setting("PORT", "8080")), answer};
  log_line("listens on " + std::to_string(server.port()));

  const std::jthread signal_waiter{[&signals, source = shutdown]() mutable {
    int signal = 0;
    sigwait(&signals, &signal);
    source.request_stop();
  }};
  try {
    scheduler.run(shutdown.get_token());
  } catch (const latchkey::Error&) {  // Waiting won't cure it, as with a wrong password.
    kill(getpid(), SIGTERM);
    throw;
  }
}

}  // namespace

int main() try {
  serve_until_signalled();
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}

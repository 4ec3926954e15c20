#include <latchkey/detail/lock/query.hpp>

#include "client/process_runtime.hpp"
#include "client/walk.hpp"

namespace latchkey::detail {

ClientState::ClientState(ClientOptions options, StoreFactory factory)
    : options_{std::make_shared<const ClientOptions>(validated(std::move(options)))},
      factory_{std::move(factory)},
      runtime_{options_, factory_} {}

ClientState::~ClientState() = default;

ProcessRuntime& ClientState::runtime() {
  return runtime_.get(options_, factory_);
}

Time ClientState::now() {
  return runtime().loop().now();
}

const Store& ClientState::store() {
  return runtime().store();
}

const std::string& ClientState::address() {
  return backend().address();
}

void ClientState::ping() {
  const Result<bool> result = query([this](Done<bool> done) { backend().ping(std::move(done)); });
  const Fault* fault = std::get_if<Fault>(&result);
  runtime().loop().run([&] { runtime().health().note_ping(fault); });
  if (fault != nullptr) throw StoreError{"cannot use " + address(), *fault};
}

Health ClientState::health() {
  ProcessRuntime& here = runtime();
  Health health;
  here.loop().run([&] { health = here.health().read(); });
  return health;
}

Result<bool> ClientState::query(std::function<void(Done<bool>)> send) {
  ProcessRuntime& here = runtime();
  Result<bool> result;
  Completion completion;
  const auto done = [&](Result<bool> answer) {
    result = std::move(answer);
    here.loop().raise(completion);
  };
  here.run_until(completion, [&] {
    here.engine()
        .make<Query<bool>>(std::move(send), here.loop().now() + timeout_of(*options_), done)
        ->start();
  });
  return result;
}

void ClientState::activity(const std::function<void(const Activity&)>& on_some) {
  constexpr std::size_t bytes_per_step = std::size_t{256} * 1024;
  ProcessRuntime* here = runtime_.find();
  if (here == nullptr) return;
  OperationWalk walk{*here};
  for (bool more = true; more;) {
    Activity some;
    more = walk.step([&some](const Operation& operation) {
      operation.add_to(some);
      return some.name_bytes < bytes_per_step;
    });
    on_some(some);
  }
}

StoreError ClientState::error(std::string_view action, std::string_view key, const Fault& fault) {
  return {runtime().engine().context(action, key), fault};
}

void ClientState::emit(const Event& event) const noexcept {
  call_listener(*options_, event);
}

void ClientState::drain() noexcept {
  if (ProcessRuntime* here = runtime_.find()) here->drain();
}

}  // namespace latchkey::detail

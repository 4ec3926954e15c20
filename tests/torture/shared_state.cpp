#include "torture/shared_state.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace torture {

static_assert(std::atomic<Time>::is_always_lock_free);

std::shared_ptr<SharedState> map_shared_state(const std::string& dir) {
  const support::Fd file{::open((dir + "/state").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
  if (!file || ::ftruncate(file.get(), sizeof(SharedState)) != 0)
    support::throw_errno("open the shared state");
  void* memory =
      ::mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) support::throw_errno("map the shared state");
  return {static_cast<SharedState*>(memory),
          [](SharedState* shared) { ::munmap(shared, sizeof(SharedState)); }};
}

}  // namespace torture

// Many readers, or one writer.
#include <cstdlib>

#include <latchkey/latchkey.hpp>

int main() {
  using latchkey::Lock;
  using latchkey::Resource;
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};

  {
    const Lock reader{redis, Resource::shared("catalog")};
    const Lock another{redis, Resource::shared("catalog")};   // doesn't wait
    const Lock writer = Lock::try_acquire(redis, "catalog");  // empty: readers are in
    if (!reader || !another || writer) return EXIT_FAILURE;
  }

  const Lock writer{redis, "catalog"};  // A writer is an ordinary Lock.
  const Lock reader = Lock::try_acquire(redis, Resource::shared("catalog"));
  return writer && !reader ? EXIT_SUCCESS : EXIT_FAILURE;
}

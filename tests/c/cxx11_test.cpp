// The C API from C++11 without exceptions, on the server at LATCHKEY_URL.

#include <unistd.h>

#include "check.h"

static_assert(__cplusplus == 201103L, "latchkey::c must not raise its users' C++ standard");
#ifdef __cpp_exceptions
#error "This test is for -fno-exceptions."
#endif

int main() {
  latchkey_client* client = nullptr;
  const latchkey_client_options defaults = LATCHKEY_CLIENT_OPTIONS_INIT;
  CHECK_FAILS(latchkey_client_new("http://127.0.0.1", &defaults, &client, &error),
              LATCHKEY_INVALID_ARGUMENT, "scheme");
  CHECK_OK(latchkey_client_new(getenv("LATCHKEY_URL"), &defaults, &client, &error));

  latchkey_lock* lock = nullptr;
  latchkey_lock_options options = LATCHKEY_LOCK_OPTIONS_INIT;
  options.ttl_ms = 200;
  options.flags = LATCHKEY_NO_WATCHDOG;
  CHECK_OK(latchkey_acquire(client, "job", LATCHKEY_WAIT_FOREVER, &options, &lock, &error));

  int ends[2];
  CHECK(pipe(ends) == 0);
  const auto report = [](void* end) { CHECK(write(*static_cast<int*>(end), "", 1) == 1); };
  CHECK_OK(latchkey_on_lost(lock, report, &ends[1], &error));
  char byte = 0;
  CHECK(read(ends[0], &byte, 1) == 1);
  CHECK_FAILS(latchkey_release(lock, &error), LATCHKEY_LOST, "\"job\"");

  latchkey_lock_free(lock);
  latchkey_client_free(client);
}

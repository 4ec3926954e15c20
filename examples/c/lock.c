// Takes a lock from C, on the server at LATCHKEY_URL.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <latchkey/latchkey.h>

static void warn(void* name) {
  fprintf(stderr, "lost %s\n", (const char*)name);
}

static latchkey_status write_report(latchkey_client* client, latchkey_error* error) {
  latchkey_lock_options options = LATCHKEY_LOCK_OPTIONS_INIT;
  options.fencing = true;

  latchkey_lock* lock;
  latchkey_status status = latchkey_acquire(client, "report", 2000, &options, &lock, error);
  if (status != LATCHKEY_OK) return status;  // LATCHKEY_BUSY after 2 s, or a failure.

  int64_t fence;
  status = latchkey_fence(lock, &fence, error);
  if (status == LATCHKEY_OK) status = latchkey_on_lost(lock, warn, "report", error);
  for (int row = 0; status == LATCHKEY_OK && row < 3 && latchkey_held(lock); ++row) {
    printf("row %d, with fence %" PRId64 "\n", row, fence);
  }
  if (status == LATCHKEY_OK) status = latchkey_release(lock, error);  // Or LATCHKEY_LOST.
  latchkey_lock_free(lock);
  return status;
}

int main(void) {
  latchkey_error error;
  latchkey_client* client;
  latchkey_status status = latchkey_client_new(getenv("LATCHKEY_URL"), NULL, &client, &error);
  if (status == LATCHKEY_OK) status = write_report(client, &error);
  if (status != LATCHKEY_OK) fprintf(stderr, "%s\n", error.message);
  latchkey_client_free(client);
  return status != LATCHKEY_OK;
}

// The C API from C99, on the server at LATCHKEY_URL. ctypes_test.py has the cases that look into
// the server or change it.

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static latchkey_client* client;

static void sleep_ms(long length) {
  const struct timespec time = {0, length * 1000000};
  nanosleep(&time, NULL);
}

static latchkey_lock* take(const char* name, const latchkey_lock_options* options) {
  latchkey_lock* lock;
  CHECK_OK(latchkey_acquire(client, name, LATCHKEY_WAIT_FOREVER, options, &lock, &error));
  return lock;
}

/// A lock that runs out soon, but that a slow server still has time to grant.
static latchkey_lock* take_briefly(const char* name) {
  const latchkey_lock_options options = {
      .size = sizeof options, .ttl_ms = 200, .flags = LATCHKEY_NO_WATCHDOG};
  return take(name, &options);
}

static void excludes_until_released(void) {
  latchkey_lock* lock = take("job", NULL);
  CHECK(latchkey_held(lock));
  CHECK(latchkey_remaining_ms(lock) > 20000 && latchkey_remaining_ms(lock) <= 30000);
  CHECK(strlen(latchkey_token(lock)) == 36);

  latchkey_lock* rival = lock;
  CHECK_FAILS(latchkey_acquire(client, "job", 0, NULL, &rival, &error), LATCHKEY_BUSY, "\"job\"");
  CHECK(rival == NULL);
  CHECK(latchkey_acquire(client, "job", 20, NULL, &rival, NULL) == LATCHKEY_BUSY);

  CHECK_OK(latchkey_extend(lock, 90000, &error));
  CHECK(latchkey_remaining_ms(lock) > 60000);
  CHECK_FAILS(latchkey_extend(lock, 0, &error), LATCHKEY_INVALID_ARGUMENT, "10 ms");

  CHECK_OK(latchkey_release(lock, &error));
  CHECK(!latchkey_held(lock) && latchkey_remaining_ms(lock) == 0);
  CHECK_FAILS(latchkey_release(lock, &error), LATCHKEY_NOT_HELD, "\"job\"");
  CHECK_FAILS(latchkey_extend(lock, 1000, &error), LATCHKEY_NOT_HELD, "\"job\"");

  CHECK_OK(latchkey_acquire(client, "job", 0, NULL, &rival, &error));
  CHECK(strcmp(latchkey_token(rival), latchkey_token(lock)) != 0);
  latchkey_lock_free(lock);
  latchkey_lock_free(rival);
  CHECK_OK(latchkey_acquire(client, "job", 0, NULL, &lock, &error));  // Freeing released it.
  latchkey_lock_free(lock);
}

static int64_t last_fence;  // Only the lock guards it.

static void* raise_fence(void* unused) {
  const latchkey_lock_options options = {.size = sizeof options, .fencing = true};
  for (int round = 0; round < 10; ++round) {
    latchkey_lock* lock;
    int64_t fence;
    CHECK(latchkey_acquire(client, "turns", 60000, &options, &lock, NULL) == LATCHKEY_OK);
    CHECK(latchkey_fence(lock, &fence, NULL) == LATCHKEY_OK && fence > last_fence);
    last_fence = fence;
    latchkey_lock_free(lock);
  }
  return unused;
}

static void threads_take_turns_with_rising_fences(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) CHECK(pthread_create(&threads[i], NULL, raise_fence, NULL) == 0);
  for (int i = 0; i < 4; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK(last_fence >= 40);

  latchkey_lock* unfenced = take("turns", NULL);
  int64_t fence = 1;
  CHECK_FAILS(latchkey_fence(unfenced, &fence, &error), LATCHKEY_INVALID_ARGUMENT, "fencing");
  CHECK(fence == 0);
  latchkey_lock_free(unfenced);
}

// Callbacks report through a pipe.
static int reports[2];

static void send_report(void) {
  CHECK(write(reports[1], "", 1) == 1);
}

static void await_report(void) {
  char byte;
  CHECK(read(reports[0], &byte, 1) == 1);
}

static void count(void* calls) {
  ++*(int*)calls;
}

static void free_lock(void* lock) {
  CHECK(!latchkey_held(lock));
  latchkey_lock_free(lock);
  send_report();
}

static bool slow_callback_ended;

static void use_lock_slowly(void* lock) {
  send_report();
  sleep_ms(50);
  slow_callback_ended = strlen(latchkey_token(lock)) == 36;
}

static void calls_back_on_loss_only(void) {
  int calls = 0;
  latchkey_lock* released = take("released", NULL);
  CHECK_OK(latchkey_on_lost(released, count, &calls, &error));
  CHECK_FAILS(latchkey_on_lost(released, count, &calls, &error), LATCHKEY_INVALID_ARGUMENT,
              "already");
  CHECK_OK(latchkey_release(released, &error));

  latchkey_lock* lost = take_briefly("lost");
  latchkey_lock* freed_inside_the_call = take_briefly("early");
  latchkey_lock* freed_by_callback = take_briefly("late");
  CHECK_OK(latchkey_on_lost(freed_by_callback, free_lock, freed_by_callback, &error));
  await_report();

  // The other two were taken first, and so have run out.
  CHECK_OK(latchkey_on_lost(freed_inside_the_call, free_lock, freed_inside_the_call, &error));
  await_report();
  CHECK(calls == 0);
  CHECK_OK(latchkey_on_lost(lost, count, &calls, &error));
  CHECK(calls == 1);
  CHECK_FAILS(latchkey_release(lost, &error), LATCHKEY_LOST, "\"lost\"");
  latchkey_lock_free(lost);
  latchkey_lock_free(released);
}

static void freeing_waits_for_the_callback(void) {
  latchkey_lock* lock = take_briefly("slow");
  CHECK_OK(latchkey_on_lost(lock, use_lock_slowly, lock, &error));
  await_report();
  latchkey_lock_free(lock);
  CHECK(slow_callback_ended);
}

static void* set_slow_callback(void* lock) {
  CHECK(latchkey_on_lost(lock, use_lock_slowly, lock, NULL) == LATCHKEY_OK);
  return NULL;
}

static void freeing_waits_for_a_callback_that_runs_as_it_is_set(void) {
  latchkey_lock* lock = take_briefly("lost already");
  while (latchkey_held(lock)) sleep_ms(10);
  slow_callback_ended = false;
  pthread_t setter;
  CHECK(pthread_create(&setter, NULL, set_slow_callback, lock) == 0);
  await_report();
  latchkey_lock_free(lock);
  CHECK(slow_callback_ended);
  CHECK(pthread_join(setter, NULL) == 0);
}

static int gate[2];

static void wait_at_the_gate(void* unused) {
  (void)unused;
  char byte;
  send_report();
  CHECK(read(gate[0], &byte, 1) == 1);
}

static void* set_blocking_callback(void* lock) {
  CHECK(latchkey_on_lost(lock, wait_at_the_gate, NULL, NULL) == LATCHKEY_OK);
  return NULL;
}

static void a_child_does_not_wait_for_its_parents_callback(void) {
  CHECK(pipe(gate) == 0);
  latchkey_lock* lock = take_briefly("forked");
  pthread_t setter;  // Not this thread: on a slow machine, the callback runs as it is set.
  CHECK(pthread_create(&setter, NULL, set_blocking_callback, lock) == 0);
  await_report();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    latchkey_lock_free(lock);
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  CHECK(write(gate[1], "", 1) == 1 && pthread_join(setter, NULL) == 0);
  latchkey_lock_free(lock);
}

static void* free_while_cancelled(void* freed) {
  latchkey_client* other;
  latchkey_lock* lock;
  int calls = 0;
  CHECK(pthread_cancel(pthread_self()) == 0);
  CHECK_OK(latchkey_client_new(getenv("LATCHKEY_URL"), NULL, &other, &error));
  CHECK_OK(latchkey_acquire(other, "cancelled", 0, NULL, &lock, &error));
  CHECK_OK(latchkey_on_lost(lock, count, &calls, &error));
  latchkey_lock_free(lock);
  latchkey_client_free(other);
  *(bool*)freed = true;
  return NULL;
}

static void no_call_is_a_cancellation_point(void) {
  bool freed = false;
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, free_while_cancelled, &freed) == 0);
  CHECK(pthread_join(thread, NULL) == 0 && freed);
}

static void a_callback_may_free_the_last_handle_of_a_client(void) {
  const latchkey_lock_options options = {
      .size = sizeof options, .ttl_ms = 200, .flags = LATCHKEY_NO_WATCHDOG};
  latchkey_client* other;
  latchkey_lock* lock;
  CHECK_OK(latchkey_client_new(getenv("LATCHKEY_URL"), NULL, &other, &error));
  CHECK_OK(latchkey_acquire(other, "last", LATCHKEY_WAIT_FOREVER, &options, &lock, &error));
  latchkey_client_free(other);
  CHECK_OK(latchkey_on_lost(lock, free_lock, lock, &error));
  await_report();
}

static void a_child_does_not_release_its_parents_lock(void) {
  latchkey_lock* lock = take("parent", NULL);
  const pid_t child = fork();
  if (child == 0) {
    const bool inert = !latchkey_held(lock) && latchkey_release(lock, NULL) == LATCHKEY_NOT_HELD;
    latchkey_lock_free(lock);
    _exit(inert ? 0 : 1);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  CHECK_OK(latchkey_release(lock, &error));
  latchkey_lock_free(lock);
}

#define CHECK_INVALID(call, text) CHECK_FAILS(call, LATCHKEY_INVALID_ARGUMENT, text)

static void refuses_null_arguments(void) {
  latchkey_client* other = client;
  CHECK_INVALID(latchkey_client_new(NULL, NULL, &other, &error), "`url`");
  CHECK(other == NULL);
  CHECK_INVALID(latchkey_client_new(getenv("LATCHKEY_URL"), NULL, NULL, &error), "`client`");
  CHECK_INVALID(latchkey_ping(NULL, &error), "`client`");

  latchkey_lock* lock;
  int64_t fence;
  CHECK_INVALID(latchkey_acquire(NULL, "x", 0, NULL, &lock, &error), "`client`");
  CHECK_INVALID(latchkey_acquire(client, NULL, 0, NULL, &lock, &error), "`name`");
  CHECK_INVALID(latchkey_acquire(client, "x", 0, NULL, NULL, &error), "`lock`");
  CHECK_INVALID(latchkey_fence(NULL, &fence, &error), "`lock`");
  CHECK_INVALID(latchkey_extend(NULL, 1000, &error), "`lock`");
  CHECK_INVALID(latchkey_on_lost(NULL, count, NULL, &error), "`lock`");
  CHECK_INVALID(latchkey_release(NULL, &error), "`lock`");
  CHECK(latchkey_release(NULL, NULL) == LATCHKEY_INVALID_ARGUMENT);
  CHECK(!latchkey_held(NULL) && latchkey_remaining_ms(NULL) == 0 && *latchkey_token(NULL) == '\0');
  latchkey_lock_free(NULL);
  latchkey_client_free(NULL);

  lock = take("x", NULL);
  CHECK_INVALID(latchkey_fence(lock, NULL, &error), "`fence`");
  CHECK_INVALID(latchkey_on_lost(lock, NULL, NULL, &error), "`callback`");
  latchkey_lock_free(lock);
}

static void refuses_bad_values(void) {
  latchkey_lock* lock;
  latchkey_lock_options options = LATCHKEY_LOCK_OPTIONS_INIT;
  CHECK_INVALID(latchkey_acquire(client, "", 0, NULL, &lock, &error), "0 bytes");
  CHECK_INVALID(latchkey_acquire(client, "x", -1, NULL, &lock, &error), "LATCHKEY_WAIT_FOREVER");
  const int64_t bad_ttls[] = {INT64_MIN, -1, 9, INT64_MAX};
  for (int i = 0; i < 4; ++i) {
    options.ttl_ms = bad_ttls[i];
    CHECK_INVALID(latchkey_acquire(client, "x", 0, &options, &lock, &error), "TTL");
  }

  latchkey_client* other;
  CHECK_INVALID(latchkey_client_new("redis://:hunter2@127.0.0.1:x", NULL, &other, &error), "port");
  CHECK(strstr(error.message, "hunter2") == NULL);
}

static void refuses_flags_that_conflict_or_are_unknown(void) {
  const latchkey_lock_options cases[] = {
      {.size = sizeof *cases, .watchdog = true, .flags = LATCHKEY_NO_WATCHDOG},
      {.size = sizeof *cases, .replicas = 1, .flags = LATCHKEY_NO_REPLICAS},
      {.size = sizeof *cases, .flags = LATCHKEY_ALLOW_EVICTION},
      {.size = sizeof *cases, .flags = UINT64_C(1) << 40}};
  latchkey_lock* lock;
  CHECK_INVALID(latchkey_acquire(client, "x", 0, &cases[0], &lock, &error), "not both");
  CHECK_INVALID(latchkey_acquire(client, "x", 0, &cases[1], &lock, &error), "not both");
  CHECK_INVALID(latchkey_acquire(client, "x", 0, &cases[2], &lock, &error), "other options");
  CHECK_FAILS(latchkey_acquire(client, "x", 0, &cases[3], &lock, &error), LATCHKEY_UNSUPPORTED,
              "newer than");
}

static void option_structs_can_grow(void) {
  // As a program passes it that was built before there were flags.
  const latchkey_lock_options older = {.size = offsetof(latchkey_lock_options, flags),
                                       .flags = UINT64_MAX};
  latchkey_lock_free(take("older", &older));

  struct {
    latchkey_lock_options known;
    int64_t added_later;
  } newer = {LATCHKEY_LOCK_OPTIONS_INIT, 0};
  newer.known.size = sizeof newer;
  newer.known.ttl_ms = 90000;
  latchkey_lock* lock = take("newer", &newer.known);
  CHECK(latchkey_remaining_ms(lock) > 60000);
  latchkey_lock_free(lock);

  newer.added_later = 1;
  CHECK_FAILS(latchkey_acquire(client, "newer", 0, &newer.known, &lock, &error),
              LATCHKEY_UNSUPPORTED, "newer than");

  const size_t bad_sizes[] = {0, sizeof(void*), SIZE_MAX};
  for (int i = 0; i < 3; ++i) {
    newer.known.size = bad_sizes[i];
    CHECK_INVALID(latchkey_acquire(client, "newer", 0, &newer.known, &lock, &error),
                  "sizeof(latchkey_lock_options)");
  }
}

static void readers_and_permit_holders_share(void) {
  const latchkey_lock_options reader = {.size = sizeof reader, .flags = LATCHKEY_SHARED};
  const latchkey_lock_options permit = {.size = sizeof permit, .permits = 2};
  latchkey_lock* rival;
  for (int permits = 0; permits < 2; ++permits) {
    latchkey_lock* first = take("group", permits ? &permit : &reader);
    latchkey_lock* second = take("group", permits ? &permit : &reader);
    CHECK(latchkey_held(first) && latchkey_held(second));
    CHECK(latchkey_acquire(client, "group", 0, permits ? &permit : NULL, &rival, NULL) ==
          LATCHKEY_BUSY);
    latchkey_lock_free(first);
    latchkey_lock_free(second);
  }
  const latchkey_lock_options both = {.size = sizeof both, .flags = LATCHKEY_SHARED, .permits = 2};
  CHECK_INVALID(latchkey_acquire(client, "group", 0, &both, &rival, &error), "not both");
  const latchkey_lock_options negative = {.size = sizeof negative, .permits = (size_t)-1};
  CHECK_INVALID(latchkey_acquire(client, "group", 0, &negative, &rival, &error), "permits");
}

static void* request_stop(void* stop) {
  sleep_ms(20);  // The wait ends the same way if this comes first.
  latchkey_stop_request(stop);
  return NULL;
}

static void a_stop_ends_a_wait(void) {
  latchkey_stop* stop;
  CHECK_OK(latchkey_stop_new(&stop, &error));
  const latchkey_lock_options options = {.size = sizeof options, .stop = stop};
  latchkey_lock* lock = take("stopped", &options);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, request_stop, stop) == 0);
  latchkey_lock* rival;
  CHECK_FAILS(latchkey_acquire(client, "stopped", LATCHKEY_WAIT_FOREVER, &options, &rival, &error),
              LATCHKEY_CANCELLED, "\"stopped\"");
  CHECK(rival == NULL && latchkey_held(lock));
  latchkey_stop_free(stop);
  CHECK(pthread_join(thread, NULL) == 0);
  latchkey_lock_free(lock);
  latchkey_stop_request(NULL);
  latchkey_stop_free(NULL);
}

int main(void) {
  CHECK(pipe(reports) == 0);
  const latchkey_client_options options = {.size = sizeof options, .timeout_ms = 20000};
  CHECK_OK(latchkey_client_new(getenv("LATCHKEY_URL"), &options, &client, &error));
  CHECK_OK(latchkey_ping(client, &error));

  a_child_does_not_release_its_parents_lock();
  excludes_until_released();
  threads_take_turns_with_rising_fences();
  readers_and_permit_holders_share();
  a_stop_ends_a_wait();
  calls_back_on_loss_only();
  freeing_waits_for_the_callback();
  freeing_waits_for_a_callback_that_runs_as_it_is_set();
  a_child_does_not_wait_for_its_parents_callback();
  no_call_is_a_cancellation_point();
  a_callback_may_free_the_last_handle_of_a_client();
  refuses_null_arguments();
  refuses_bad_values();
  refuses_flags_that_conflict_or_are_unknown();
  option_structs_can_grow();

  latchkey_lock* survivor = take("survivor", NULL);
  latchkey_client_free(client);
  CHECK_OK(latchkey_release(survivor, &error));
  latchkey_lock_free(survivor);
  return 0;
}

"""The C API through ctypes, with redis-py to look into the server at LATCHKEY_URL and change it.

The structs and statuses are written out, as in any binding, so this also pins the ABI.
"""

import os
import tempfile
import threading
import time
import unittest
from ctypes import (
    CDLL,
    CFUNCTYPE,
    Structure,
    byref,
    c_bool,
    c_char_p,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
    create_string_buffer,
    sizeof,
)

import redis

(
    OK,
    BUSY,
    NOT_HELD,
    LOST,
    INVALID_ARGUMENT,
    UNAVAILABLE,
    DENIED,
    REFUSED,
    UNSUPPORTED,
    NOT_REPLICATED,
) = range(10)
ALLOW_EVICTION, NO_RESTART_GRACE, NO_WATCHDOG, NO_REPLICAS = 1, 2, 4, 8
URL = os.environ["LATCHKEY_URL"]


class ClientOptions(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("prefix", c_char_p),
        ("tls_ca_file", c_char_p),
        ("tls_cert_file", c_char_p),
        ("tls_key_file", c_char_p),
        ("tls_server_name", c_char_p),
        ("tls_skip_verify", c_bool),
        ("timeout_ms", c_int64),
        ("restart_grace_ms", c_int64),
        ("flags", c_uint64),
    ]


class LockOptions(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("owner", c_char_p),
        ("watchdog", c_bool),
        ("fencing", c_bool),
        ("replicas", c_int32),
        ("ttl_ms", c_int64),
        ("max_hold_ms", c_int64),
        ("margin_ms", c_int64),
        ("flags", c_uint64),
    ]


lib = CDLL(os.environ["LATCHKEY_LIBRARY"])
lib.latchkey_version.restype = lib.latchkey_token.restype = c_char_p
lib.latchkey_held.restype = c_bool
lib.latchkey_remaining_ms.restype = c_int64
lib.latchkey_client_free.restype = lib.latchkey_lock_free.restype = None


class CApi(unittest.TestCase):
    def setUp(self) -> None:
        self.server = redis.Redis.from_url(URL)
        self.addCleanup(self.server.close)
        self.error = create_string_buffer(1024)

    def expect(self, status: int, expected: int) -> None:
        self.assertEqual(status, expected, self.error.value.decode())

    def client(self, url: str = URL, expected: int = OK, **fields: object) -> c_void_p:
        client, options = c_void_p(), ClientOptions(sizeof(ClientOptions), **fields)
        self.expect(
            lib.latchkey_client_new(url.encode(), byref(options), byref(client), self.error),
            expected,
        )
        self.addCleanup(lib.latchkey_client_free, client)
        return client

    def acquire(
        self, client: c_void_p, name: bytes, expected: int = OK, **fields: object
    ) -> c_void_p:
        lock, options = c_void_p(), LockOptions(sizeof(LockOptions), **fields)
        self.expect(
            lib.latchkey_acquire(client, name, c_int64(0), byref(options), byref(lock), self.error),
            expected,
        )
        self.addCleanup(lib.latchkey_lock_free, lock)
        return lock

    def test_version(self) -> None:
        self.assertRegex(lib.latchkey_version(), rb"^\d+\.\d+\.\d+$")

    def test_options_reach_the_server(self) -> None:
        lock = self.acquire(
            self.client(prefix=b"app:"),
            b"job",
            owner=b"host-7",
            fencing=True,
            ttl_ms=900_000,
            max_hold_ms=600_000,
            margin_ms=300_000,
        )
        value = self.server.get("app:job")
        self.assertTrue(value.startswith(lib.latchkey_token(lock)) and value.endswith(b"host-7"))
        self.assertTrue(500_000 < self.server.pttl("app:job") <= 600_000)
        self.assertTrue(200_000 < lib.latchkey_remaining_ms(lock) <= 300_000)
        fence = c_int64()
        self.expect(lib.latchkey_fence(lock, byref(fence), self.error), OK)
        self.assertGreater(fence.value, 2**32)

    def test_a_renewed_lock_is_lost_with_its_key(self) -> None:
        lock = self.acquire(self.client(), b"watched", ttl_ms=3000)
        lost = threading.Event()
        self.callback = CFUNCTYPE(None, c_void_p)(lambda _: lost.set())
        self.expect(lib.latchkey_on_lost(lock, self.callback, None, self.error), OK)
        self.server.pexpire("watched", 2900)
        least = 2900
        while (left := self.server.pttl("watched")) <= least:  # Until it is renewed.
            self.assertGreater(least := left, 0)
            time.sleep(0.02)
        self.server.delete("watched")
        self.expect(lib.latchkey_extend(lock, c_int64(3000), self.error), NOT_HELD)
        self.assertTrue(lost.wait(30))
        self.assertFalse(lib.latchkey_held(lock))
        self.expect(lib.latchkey_release(lock, self.error), LOST)

    def test_a_loss_that_nobody_asked_about_is_one_line_on_standard_error(self) -> None:
        client = self.client()
        for ask, lines in ((lambda _: None, 1), (lambda lock: lib.latchkey_release(lock, None), 0)):
            lock = c_void_p()
            self.expect(
                lib.latchkey_acquire(client, b"quiet", c_int64(0), None, byref(lock), self.error),
                OK,
            )
            self.server.delete("quiet")
            with tempfile.TemporaryFile() as log:
                stderr = os.dup(2)
                os.dup2(log.fileno(), 2)
                ask(lock)
                lib.latchkey_lock_free(lock)
                os.dup2(stderr, 2)
                os.close(stderr)
                log.seek(0)
                self.assertEqual([b'lost "quiet"' in line for line in log], [True] * lines)

    def test_a_password_in_a_name_or_a_prefix_is_not_repeated(self) -> None:
        self.server.execute_command("ACL", "SETUSER", "narrow", "on", ">pw", "+@all")
        narrow = URL.replace("://", "://narrow:pw@")

        def expect_hidden() -> None:
            self.assertIn(b"***", self.error.value)
            self.assertNotIn(b"s3cret", self.error.value)

        for secret in (b"redis://:s3cret@h", b"h,password=s3cret" + b"x" * 300):
            lock = self.acquire(self.client(prefix=b"app:"), secret)
            self.expect(lib.latchkey_extend(lock, c_int64(0), self.error), INVALID_ARGUMENT)
            expect_hidden()
            self.acquire(self.client(prefix=b"app:"), secret, BUSY)
            expect_hidden()
            self.acquire(self.client(narrow, prefix=b"app:"), secret, DENIED)
            expect_hidden()
            self.acquire(self.client(narrow, prefix=secret), b"job", DENIED)
            self.assertNotIn(b"s3cret", self.error.value)

    def test_it_respects_a_lock_of_redis_py(self) -> None:
        with self.server.lock("theirs", timeout=60):
            self.acquire(self.client(), b"theirs", BUSY)

    def test_the_restart_grace_is_waited_out_unless_it_is_turned_off(self) -> None:
        # Each prefix has a grace of its own.
        for prefix, fields, least in ((b"a:", {}, 0.9), (b"b:", {"restart_grace_ms": 1500}, 1.4)):
            start = time.monotonic()
            self.acquire(self.client(prefix=prefix, **fields), b"new")
            self.assertGreater(time.monotonic() - start, least)
        url = URL + "?restart_grace=1h"
        self.acquire(self.client(url, prefix=b"c:", flags=NO_RESTART_GRACE), b"new")

    def test_a_server_that_is_about_to_evict_is_refused_unless_allowed(self) -> None:
        self.server.setrange("filler", 50_000_000, "x")
        self.addCleanup(self.server.delete, "filler")
        self.server.config_set("maxmemory-policy", "volatile-lru")
        self.addCleanup(self.server.config_set, "maxmemory-policy", "noeviction")
        self.server.config_set("maxmemory", self.server.info()["used_memory"] // 95 * 100)
        self.addCleanup(self.server.config_set, "maxmemory", 0)
        self.acquire(self.client(), b"cached", REFUSED)
        self.acquire(self.client(flags=ALLOW_EVICTION), b"cached")

    def test_each_tls_option_is_passed_on(self) -> None:
        for field in ("tls_ca_file", "tls_cert_file", "tls_key_file", "tls_server_name"):
            self.client(expected=INVALID_ARGUMENT, **{field: b"x"})  # The URL has no TLS.
        self.client(expected=INVALID_ARGUMENT, tls_skip_verify=True)

        for field, what in (("tls_ca_file", b"CA file"), ("tls_cert_file", b"certificate")):
            self.client(URL.replace("redis", "rediss", 1), INVALID_ARGUMENT, **{field: b"absent"})
            self.assertIn(b"cannot use the TLS " + what, self.error.value)

    def test_failures_have_their_statuses(self) -> None:
        with tempfile.TemporaryDirectory() as empty:
            nobody = self.client(f"unix://{empty}/redis.sock", timeout_ms=50)
            self.expect(lib.latchkey_ping(nobody, self.error), UNAVAILABLE)

        self.acquire(self.client(URL.replace("://", "://nobody:hunter2@")), b"x", DENIED)
        self.assertNotIn(b"hunter2", self.error.value)

        self.acquire(self.client(timeout_ms=1000), b"copied", NOT_REPLICATED, replicas=1)

        self.server.config_set("maxmemory", 1)
        self.addCleanup(self.server.config_set, "maxmemory", 0)
        self.acquire(self.client(), b"x", REFUSED)

    def test_an_unanswered_release_is_unavailable(self) -> None:
        lock = self.acquire(self.client(timeout_ms=1000), b"paused")
        self.server.execute_command("CLIENT", "PAUSE", 60_000, "WRITE")
        self.addCleanup(self.server.execute_command, "CLIENT", "UNPAUSE")
        self.expect(lib.latchkey_release(lock, self.error), UNAVAILABLE)


if __name__ == "__main__":
    unittest.main()

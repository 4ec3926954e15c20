"""Usage: redis_py_lock.py URL KEY

Tries redis-py's Lock, prints "busy" if it has to wait, and prints "held" once it has it. On SIGUSR1
it extends and releases the lock, either of which raises if the lock was tampered with.
"""

import signal
import sys

import redis


def main(url: str, key: str) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    lock = redis.Redis.from_url(url).lock(key, timeout=300, sleep=0.01)
    if not lock.acquire(blocking=False):
        print("busy", flush=True)
        lock.acquire()
    print("held", flush=True)
    signal.sigwait({signal.SIGUSR1})
    lock.extend(1)
    lock.release()


if __name__ == "__main__":
    main(*sys.argv[1:])

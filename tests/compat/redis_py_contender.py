"""Usage: redis_py_contender.py URL KEY GRANTS

Takes redis-py's Lock, with its default polling, that many times. Each time it holds it for 5 ms, and
then stays away for as long.
"""

import sys
import time

import redis


def main(url: str, key: str, grants: str) -> None:
    lock = redis.Redis.from_url(url).lock(key, timeout=300)
    for _ in range(int(grants)):
        with lock:
            time.sleep(0.005)
        time.sleep(0.005)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Checks that no #include in include/ or src/ points up the layers. scripts/lint runs it."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Layer(NamedTuple):
    # Files and folders under src/, or with <...> under include/latchkey/. A folder stands for the
    # files directly in it, apart from those that are named themselves.
    members: str
    # A file may include its own layer, these layers, and all that lie below them.
    above: tuple[str, ...] = ()


STORES = ("redlock", "redis", "etcd", "zookeeper", "testing")

# From the top down.
LAYERS = {
    "program": Layer("cli c <latchkey.h>", ("recipes",)),
    "recipes": Layer(
        "admin transfers <.> <detail/recipes> <detail/admin> <detail/asio>", ("client",)
    ),
    # Each joins one store to its clients.
    "connect": Layer(
        "redis/connect.cpp redlock/connect.cpp etcd/connect.cpp zookeeper/connect.cpp "
        "testing/store.cpp testing/advance.cpp",
        ("client", *STORES),
    ),
    "client": Layer(
        "client <detail/client> <lock.hpp> <client.hpp> "
        "<redlock.hpp> <etcd.hpp> <zookeeper.hpp> <testing.hpp>",
        ("machines", "interfaces", "net"),
    ),
    "machines": Layer("<detail/lock>", ("backend",)),
    "redlock": Layer("redlock", ("redis",)),
    "etcd": Layer("etcd", ("interfaces", "net")),
    "zookeeper": Layer("zookeeper", ("interfaces", "net")),
    "testing": Layer("testing", ("interfaces", "net")),
    "redis": Layer("redis", ("redis admin",)),
    "redis admin": Layer("redis/admin redis/recipes", ("redis commands", "redis deployments")),
    "redis commands": Layer("redis/commands", ("redis topology",)),
    "redis deployments": Layer("redis/cluster redis/sentinel", ("redis topology",)),
    "redis topology": Layer("redis/topology", ("redis wire",)),
    "redis wire": Layer("redis/url redis/wire", ("interfaces", "net")),
    "interfaces": Layer("store <detail/store>", ("backend",)),
    "backend": Layer(
        "<detail/lock/backend.hpp> <detail/lock/claim.hpp> <detail/lock/listener.hpp>", ("base",)
    ),
    "net": Layer("net", ("loop",)),
    "loop": Layer("loop", ("platform",)),
    "platform": Layer("platform", ("base",)),
    "base": Layer("base <detail/base>", ("values",)),
    "values": Layer(
        "<error.hpp> <event.hpp> <options.hpp> <resource.hpp> <lock_info.hpp> <health.hpp> "
        "<run_once_result.hpp> "
        "<release_result.hpp> <string_view.hpp> <version.hpp> <detail/base/requirements.hpp>"
    ),
}

# Although it lies below, the first may not reach the second, even through other headers.
OUT_OF_REACH = [("<lock.hpp>", "<detail/lock/backend.hpp>")]


def path_of(member: str) -> PurePosixPath:
    if member.startswith("<"):
        return PurePosixPath("include/latchkey", member.strip("<>"))
    return PurePosixPath("src", member)


LAYER_OF = {
    path_of(member): name for name, layer in LAYERS.items() for member in layer.members.split()
}


def layer_of(file: PurePosixPath) -> str | None:
    return LAYER_OF.get(file) or LAYER_OF.get(file.parent)


def reachable(start: str, successors: Callable[[str], Iterable[str]]) -> set[str]:
    found, pending = {start}, [start]
    while pending:
        new = set(successors(pending.pop())) - found
        found |= new
        pending += new
    return found


def includes(file: PurePosixPath) -> Iterator[tuple[int, PurePosixPath]]:
    """The project's own files that `file` includes, each with the number of its line."""
    for number, line in enumerate((ROOT / file).read_text(encoding="utf-8").splitlines(), 1):
        if match := re.match(r"\s*#\s*include\s*<(latchkey/.+?)>", line):
            yield number, PurePosixPath("include", match[1])
        elif match := re.match(r'\s*#\s*include\s*"(.+?)"', line):
            beside = (ROOT / file.parent / match[1]).resolve()
            # A generated redis/<folder>/scripts.hpp is not in src/, but counts as if it were.
            found = beside if beside.exists() else ROOT / "src" / match[1]
            yield number, PurePosixPath(found.relative_to(ROOT))


def violations() -> Iterator[str]:
    files = sorted(
        PurePosixPath(file.relative_to(ROOT))
        for top in ("include", "src")
        for file in (ROOT / top).rglob("*")
        if file.suffix in (".cpp", ".hpp", ".h")
    )
    for file in files:
        layer = layer_of(file)
        if layer is None:
            yield f"{file}: is in no layer"
            continue
        allowed = reachable(layer, lambda name: LAYERS[name].above)
        for number, header in includes(file):
            if layer_of(header) not in allowed:
                yield f"{file}:{number}: '{layer}' may not include {header} ('{layer_of(header)}')"

    graph = {str(file): [str(header) for _, header in includes(file)] for file in files}
    for first, second in OUT_OF_REACH:
        if str(path_of(second)) in reachable(str(path_of(first)), lambda name: graph.get(name, [])):
            yield f"{path_of(first)}: may not reach {path_of(second)}"

    for member in LAYER_OF:
        if not (ROOT / member).exists():
            yield f"{member}: is in the table, but doesn't exist"


if __name__ == "__main__":
    if problems := list(violations()):
        sys.exit("\n".join([*problems, "The table of layers is in scripts/lib/layers.py."]))

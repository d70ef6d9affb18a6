"""`os.dup` and `os.dup2`, which WASI lacks, and with which pytest captures output.

A duplicate is an entry in a table. The standard streams and the functions of `os` look there; `open(number)` does not.
"""

import errno
import io
import itertools
import os
from collections.abc import Callable
from typing import IO, Any, NamedTuple

STANDARD = (0, 1, 2)

_close, _fdopen, _fstat = os.close, os.fdopen, os.fstat


class Target(NamedTuple):
    descriptor: int
    inode: int


_duplicates: dict[int, Target] = {}
# Real descriptors that `os.close` has been called on, and that duplicates still need.
_closed: set[int] = set()
# Far above any real descriptor.
_numbers = itertools.count(10_000)


class StandardStream(io.FileIO):
    """Follows `os.dup2`."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w" if descriptor else "r", closefd=False)
        self.name = ("<stdin>", "<stdout>", "<stderr>")[descriptor]

    def write(self, data: Any) -> int:
        # WASI may take only a part, and an unbuffered text stream would not notice.
        whole = rest = memoryview(data).cast("B")
        while rest:
            rest = rest[os.write(self.fileno(), rest) :]
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        data = os.read(self.fileno(), len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: os.read(self.fileno(), 1 << 20), b""))


def install() -> None:
    vars(os).update(dup=dup, dup2=dup2, close=close, fdopen=fdopen)
    for name in ("fstat", "fsync", "isatty", "lseek", "read", "write"):
        vars(os)[name] = _following_duplicates(vars(os)[name])


def dup(descriptor: int) -> int:
    number = next(_numbers)
    _duplicates[number] = _target_of(descriptor)
    return number


def dup2(descriptor: int, number: int, inheritable: bool = True) -> int:
    if number not in STANDARD and number not in _duplicates:
        raise OSError(errno.ENOTSUP, "only a standard stream or a duplicate can be replaced")
    _duplicates[number] = _target_of(descriptor)
    _release()
    return number


def close(descriptor: int) -> None:
    if _duplicates.pop(descriptor, None) is None:
        _fstat(descriptor)
        _closed.add(descriptor)
    _release()


def fdopen(descriptor: int, *arguments: Any, **options: Any) -> IO[Any]:
    if descriptor in _duplicates:
        descriptor, options["closefd"] = _real(descriptor), False
    file: IO[Any] = _fdopen(descriptor, *arguments, **options)
    return file


def _target_of(descriptor: int) -> Target:
    real = _real(descriptor)
    return Target(real, _fstat(real).st_ino)


def _real(descriptor: int) -> int:
    target = _duplicates.get(descriptor)
    if target is None:
        return descriptor
    # A file object closes its descriptor unseen, and another file may have that number by now.
    if _fstat(target.descriptor).st_ino != target.inode:
        raise OSError(errno.EBADF, "the file that this duplicates has been closed")
    return target.descriptor


def _release() -> None:
    for descriptor in _closed - {target.descriptor for target in _duplicates.values()}:
        _closed.remove(descriptor)
        _close(descriptor)


def _following_duplicates(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda descriptor, *arguments: function(_real(descriptor), *arguments)

"""Makes the snapshot look like a process that has just started, and fills in what WASI lacks."""

import asyncio.selector_events
import errno
import io
import logging
import os
import random
import selectors
import sys
import time
import types
from typing import Any, NoReturn

import descriptors
import library
from wit_world.imports import exit as wasi_exit

DEFAULT_VARIABLES = {"HOME": "/workspace", "TMPDIR": "/tmp", "LANG": "C.UTF-8"}

_mask = 0o022
_symlink = os.symlink


class Sleeper(selectors.SelectSelector):
    """Without sockets, an event loop waits only for its timers."""

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("every task waits, and nothing can wake one: there are no threads or sockets")
        time.sleep(max(timeout, 0))
        return []


def install() -> None:
    descriptors.install()
    vars(os).update(_exit=_exit_at_once, symlink=_link_to_file, umask=_umask)
    # WASI gives every file the owner 0.
    vars(os).update(dict.fromkeys(["getuid", "geteuid", "getgid", "getegid"], lambda: 0))
    sys.modules["termios"] = _termios()
    vars(selectors)["DefaultSelector"] = Sleeper
    # These serve the socket through which other threads wake a loop.
    for name in ("_make_self_pipe", "_close_self_pipe", "_write_to_self"):
        setattr(asyncio.selector_events.BaseSelectorEventLoop, name, lambda self: None)


def begin(folder: str, variables: dict[str, str]) -> None:
    # Generators were seeded when the component was built, and would repeat themselves in every call.
    random.seed()
    vars(logging)["_startTime"] = time.time_ns()
    library.forget_own_modules()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update({**DEFAULT_VARIABLES, **variables, "PWD": folder})
    # Nobody asked for `__pycache__` in the workspace.
    sys.dont_write_bytecode = True
    stdin = io.BufferedReader(descriptors.StandardStream(0))
    _set_stream("stdin", io.TextIOWrapper(stdin, "utf-8", "surrogateescape", newline="\n"))
    open_outputs(is_buffered=True)


def open_outputs(is_buffered: bool) -> None:
    """Each line is passed on at once, so that it is not lost if the host stops the command."""
    for name, descriptor, errors in [("stdout", 1, "surrogateescape"), ("stderr", 2, "backslashreplace")]:
        raw = descriptors.StandardStream(descriptor)
        buffer: Any = io.BufferedWriter(raw) if is_buffered else raw
        _set_stream(name, io.TextIOWrapper(buffer, "utf-8", errors, line_buffering=True, write_through=True))


def _set_stream(name: str, stream: io.TextIOWrapper) -> None:
    vars(sys).update({name: stream, f"__{name}__": stream})


def _exit_at_once(status: int) -> NoReturn:
    """The C library's own exit can only say whether it failed."""
    wasi_exit.exit_with_code(status & 0xFF)
    raise SystemExit(status)


def _link_to_file(target: Any, link: Any, target_is_directory: bool = False, **options: Any) -> None:
    """No grant allows a link to a folder. pytest tries one and does without, which is no refusal worth showing."""
    if os.path.isdir(os.path.join(os.path.dirname(os.fsdecode(link)), os.fsdecode(target))):
        raise OSError(errno.ENOTSUP, "the sandbox cannot link to a folder", os.fspath(link))
    _symlink(target, link, **options)


def _termios() -> types.ModuleType:
    """Programs import it before they look whether they have a terminal. They never have one."""
    module = types.ModuleType("termios")
    error = type("error", (Exception,), {"__module__": "termios"})

    def refuse(*arguments: object) -> NoReturn:
        raise error(errno.ENOTTY, os.strerror(errno.ENOTTY))

    vars(module).update(error=error, tcgetattr=refuse, tcsetattr=refuse, TCSANOW=0, TCSADRAIN=1, TCSAFLUSH=2)
    return module


def _umask(mask: int) -> int:
    """It is only remembered, since files have no modes here."""
    global _mask
    earlier, _mask = _mask, mask
    return earlier

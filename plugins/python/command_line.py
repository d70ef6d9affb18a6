"""What `python3 ARGUMENTS` does. An option is either obeyed or refused."""

import atexit
import builtins
import contextlib
import gc
import getopt
import io
import linecache
import os
import pkgutil
import runpy
import site
import sys
import traceback
import types
import warnings

import library
import process

USAGE = """usage: python3 [-BEIPSqsu] [-W FILTER] [-X utf8] [-c CODE | -m MODULE | FILE | -] [ARGUMENT ...]
       python3 -V"""
ADD_HINT = "[If that is a pure-Python package, the operator can add it: creel python add PACKAGE]"
BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


class UsageError(Exception):
    pass


def run(arguments: list[str], first_path: str = "") -> int:
    """Returns the exit code. `first_path` is where the code of `-c` imports from."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    try:
        _start(arguments, main, first_path)
        code = 0
    except (UsageError, getopt.GetoptError) as error:
        print(f"python3: {error}", file=sys.stderr)
        code = 2
    except SystemExit as leaving:
        code = _code_of(leaving)
    except BaseException as error:  # noqa: BLE001
        _report(error)
        code = 1
    return code if _shut_down(main) else 120


def _start(arguments: list[str], main: types.ModuleType, first_path: str) -> None:
    sys.orig_argv = ["python3", *arguments]
    options, rest = _split(arguments)
    given = dict(options)
    if given.keys() & {"-V", "--version"}:
        print("Python", sys.version.split()[0])
        return
    if given.keys() & {"-h", "--help"}:
        print(USAGE)
        return
    _obey(options)
    imports_nearby = not given.keys() & {"-I", "-P"}
    if "-c" in given:
        sys.argv = ["-c", *rest]
        sys.path[:0] = [first_path] if imports_nearby else []
        source = given["-c"]
        linecache.cache["<string>"] = (len(source), None, source.splitlines(keepends=True), "<string>")
        exec(compile(source, "<string>", "exec"), vars(main))  # noqa: S102
    elif "-m" in given:
        sys.argv = ["-m", *rest]
        sys.path[:0] = [os.getcwd()] if imports_nearby else []
        _run_module(given["-m"])
    elif not rest or rest[0] == "-":
        sys.argv = rest or [""]
        sys.path[:0] = [""] if imports_nearby else []
        main.__file__ = "<stdin>"
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec"), vars(main))  # noqa: S102
    else:
        sys.argv = rest
        _run_path(os.path.abspath(rest[0]), main, imports_nearby)


def _split(arguments: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Python's own options, which end at `-c` or `-m`, and the program's arguments."""
    for end in range(1, len(arguments) + 1):
        # An error may only mean that an option's value comes next.
        with contextlib.suppress(getopt.GetoptError):
            options, rest = _parse(arguments[:end])
            if rest or (options and options[-1][0] in ("-c", "-m")):
                return options, rest + arguments[end:]
    return _parse(arguments)


def _parse(arguments: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    try:
        return getopt.getopt(arguments, "BEIPSVhqsuc:m:W:X:", ["help", "version"])
    except getopt.GetoptError as error:
        raise getopt.GetoptError(f"{error}\n{USAGE}") from None


def _obey(options: list[tuple[str, str]]) -> None:
    """`-B`, `-q`, `-s` and `-X utf8` ask for what is always so."""
    given = dict(options)
    variables = {} if given.keys() & {"-E", "-I"} else dict(os.environ)
    sys.path[:] = [os.path.abspath(folder) for folder in variables.get("PYTHONPATH", "").split(":") if folder]
    if "-S" not in given:
        site.addsitedir(library.SITE_PACKAGES)
    if "-u" in given or variables.get("PYTHONUNBUFFERED"):
        process.open_outputs(is_buffered=False)
    filters = [part for part in variables.get("PYTHONWARNINGS", "").split(",") if part]
    sys.warnoptions[:] = filters + [value for option, value in options if option == "-W"]
    vars(warnings)["_processoptions"](sys.warnoptions)
    for option, value in options:
        if option == "-X" and value not in ("utf8", "utf8=1"):
            raise UsageError(f"option -X {value} is not supported\n{USAGE}")


def _run_module(name: str) -> None:
    # It may have been imported ahead of time, and runpy would warn of that.
    if not hasattr(sys.modules.get(name), "__path__"):
        sys.modules.pop(name, None)
    try:
        # This is what CPython itself calls. Unlike `run_module`, it leaves the module as `__main__` for good.
        vars(runpy)["_run_module_as_main"](name)
    except SystemExit as leaving:
        if isinstance(leaving.code, str) and leaving.code.startswith(": No module named"):
            raise SystemExit(f"python3{leaving.code}\n{ADD_HINT}") from None
        raise


def _run_path(path: str, main: types.ModuleType, imports_nearby: bool) -> None:
    # A folder or a zip file runs its `__main__.py`.
    if pkgutil.get_importer(path):
        sys.path.insert(0, path)
        vars(runpy)["_run_module_as_main"]("__main__", alter_argv=False)
        return
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise UsageError(f"can't open file {path!r}: [Errno {error.errno}] {error.strerror}") from None
    if imports_nearby:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    main.__file__ = path
    exec(compile(source, path, "exec"), vars(main))  # noqa: S102


def _code_of(leaving: SystemExit) -> int:
    if leaving.code is None or isinstance(leaving.code, int):
        return (leaving.code or 0) & 0xFF
    print(leaving.code, file=sys.stderr)
    return 1


def _report(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    error.__traceback__ = frames
    if sys.excepthook is sys.__excepthook__:
        traceback.print_exception(error)
    else:
        sys.excepthook(type(error), error, frames)
    if isinstance(error, ModuleNotFoundError) and str(error.name).partition(".")[0] not in sys.stdlib_module_names:
        print(ADD_HINT, file=sys.stderr)


def _shut_down(main: types.ModuleType) -> bool:
    """The interpreter is never finalised, so this saves what the program left in the buffers of its open files."""
    atexit._run_exitfuncs()
    # Archives such as a ZipFile are completed when they are released.
    vars(main).clear()
    gc.collect()
    is_saved = True
    # The newest come first, since a wrapper must be flushed before the file below it.
    files = [found for found in reversed(gc.get_objects()) if issubclass(type(found), BUFFERED)]
    for stream in filter(None, [sys.stdout, sys.stderr, *files]):
        try:
            stream.flush()
        except (AttributeError, ValueError):
            pass  # It has no buffer, or is closed already.
        except OSError as error:
            print(f"python3: {stream!r} could not be saved: {error}", file=sys.stderr)
            is_saved = False
    return is_saved

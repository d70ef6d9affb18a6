"""The `python` tool and the shell's `python3`: CPython on the granted files. It checks no permissions: the host does.

This file's top level runs once, while the component is built. Each call starts from a copy of the memory that it leaves.
"""

import contextlib
import io
import json
import sys

import command_line
import creel
import library
import network
import process

COMMANDS = ["python3", "python"]
MAX_SHOWN = 50_000


def python(code: str) -> str:
    """Run Python 3 in /workspace, and return what it prints. urllib is the only network. There are no threads or
    subprocesses, and nothing is kept between calls."""
    process.begin("/workspace", {})
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", write_through=True)
    # The code may close its stream, or wrap the buffer in one that does.
    kept = printed.buffer
    kept.close = lambda: None  # type: ignore[method-assign]
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        exit_code = command_line.run(["-c", code], first_path="/workspace")
    # JSON can make a character twelve bytes.
    text, room = kept.getvalue().decode(errors="replace"), min(MAX_SHOWN, creel.context()["outputBytes"] // 12 - 20)
    if len(text) > room:
        text = (
            f"{text[: room // 2]}\n[{len(text) - room} characters left out; write them to a file]\n{text[-room // 2 :]}"
        )
    if exit_code:
        raise RuntimeError(f"{text}[exit code {exit_code}]")
    return text


def command(args: list[str], cwd: str, env: dict[str, str]) -> int:
    try:
        process.begin(cwd, env)
    except OSError as error:
        print(f"python3: cannot enter its folder: {error}", file=sys.stderr, flush=True)
        return 2
    return command_line.run(args)


Tools = creel.plugin("python", sys.version.split()[0], "CPython", tools=[python], needs={"write": ["/"], "net": ["*"]})


class WitWorld(Tools):  # type: ignore[misc, valid-type]
    def describe(self) -> str:
        return json.dumps({**json.loads(super().describe()), "shellCommands": COMMANDS})

    def call(self, name: str, arguments: str) -> str:
        given = json.loads(arguments)
        # `python` names the tool too.
        if "code" in given:
            return str(super().call(name, arguments))
        return json.dumps({"content": [], "structuredContent": command(**given)})


process.install()
network.install()
library.build_in()

"""Answer the questions of `creel mcp` through the official MCP client. Usage: mcp_asking.py CREEL WORKSPACE"""

import asyncio
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import ElicitResult


async def write(creel: str, workspace: Path, mode: str, action: str | None) -> None:
    """Call `write` from a client that answers with `action`, or that has no elicitation."""
    name, questions = f"{mode}-{action}.txt", []

    async def answer(_context, params):
        questions.append(params.message)
        assert not (workspace / name).exists()
        return ElicitResult(action=action, content={} if action == "accept" else None)

    server = StdioServerParameters(command=creel, args=["mcp"], env={"CREEL_HOME": os.environ["CREEL_HOME"]})
    async with Client(stdio_client(server), mode=mode, elicitation_callback=answer if action else None) as client:
        assert (client.protocol_version >= "2026-07-28") == (mode == "auto"), client.protocol_version
        result = await client.call_tool("write", {"path": name, "content": "text"})
    is_allowed = action == "accept"
    assert result.is_error != is_allowed and (workspace / name).exists() == is_allowed, (name, result)
    assert [name in question for question in questions] == ([True] if action else []), (name, questions)


if __name__ == "__main__":
    for mode in ["legacy", "auto"]:
        for action in ["accept", "decline", "cancel", None]:
            asyncio.run(write(sys.argv[1], Path(sys.argv[2]), mode, action))

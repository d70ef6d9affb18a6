"""An agent on the official ACP SDK. The last line of its prompt is a list of orders, separated by semicolons."""

import asyncio
import json
import os
import sys
import time
import urllib.request
from pathlib import Path

import acp
from acp import schema

CAN_LOAD = "--load" in sys.argv
# With --auth=A,B it offers those ways to sign in, and opens no session before one has worked.
AUTH_METHODS = [name for word in sys.argv if word.startswith("--auth=") for name in word[7:].split(",")]
CHOICES = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


def send_raw(line):
    os.set_blocking(1, True)
    with open(1, "w", closefd=False) as output:
        print(line, file=output)


class Agent:
    loaded = False
    signed_in = None
    cwd = None

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        capabilities = schema.AgentCapabilities(load_session=CAN_LOAD)
        methods = [
            schema.TerminalAuthMethod(type="terminal", id=name, name=name)
            if name == "terminal"
            else schema.AuthMethodAgent(id=name, name=name)
            for name in AUTH_METHODS
        ]
        return schema.InitializeResponse(
            protocol_version=protocol_version, agent_capabilities=capabilities, auth_methods=methods
        )

    async def authenticate(self, method_id, **_):
        if method_id == "broken":
            raise acp.RequestError(-32603, "the key has expired")
        if method_id != "useless":
            self.signed_in = method_id
        return schema.AuthenticateResponse()

    def require_sign_in(self):
        if AUTH_METHODS and not self.signed_in:
            raise acp.RequestError.auth_required()

    async def new_session(self, cwd, **_):
        self.require_sign_in()
        self.cwd = cwd
        return schema.NewSessionResponse(session_id="s1")

    async def load_session(self, session_id, **_):
        self.require_sign_in()
        self.loaded = True
        await self.say("(history that is replayed)")
        return schema.LoadSessionResponse()

    async def cancel(self, **_):
        pass

    async def say(self, text):
        block = schema.TextContentBlock(type="text", text=text)
        await self.client.session_update(
            "s1", schema.AgentMessageChunk(session_update="agent_message_chunk", content=block)
        )

    async def obey(self, prompt, verb, *words):
        paths = [os.path.abspath(word) for word in words]
        match verb:
            case "read":
                return (await self.client.read_text_file(session_id="s1", path=paths[0])).content
            case "pour":
                await self.client.write_text_file(session_id="s1", path=paths[0], content="x" * 700_000)
            case "write":
                await self.client.write_text_file(session_id="s1", path=paths[0], content=words[1])
                return "written"
            case "ask":
                places = [schema.ToolCallLocation(path=path) for path in paths[1:]]
                call = schema.ToolCallUpdate(tool_call_id="c", title="a call", kind=words[0], locations=places)
                answer = await self.client.request_permission(session_id="s1", tool_call=call, options=CHOICES)
                return f"{' '.join(words)}: {answer.outcome.option_id}"
            # These three do not ask.
            case "open":
                return Path(words[0]).expanduser().read_text()
            case "create":
                Path(words[0]).expanduser().write_text(words[1])
                return "created"
            case "fetch":
                with await asyncio.to_thread(urllib.request.urlopen, words[0]) as response:
                    return response.read().decode()
            case "cwd":
                return f"{self.cwd} {os.getcwd()}"
            case "env":
                return f"{words[0]}={os.environ.get(words[0])}"
            case "recall":
                return f"loaded={self.loaded} recap={'so far' in prompt}"
            case "whoami":
                return f"signed in with {self.signed_in}"
            case "stutter":
                for piece in words:
                    await self.say(piece)
                return "."
            case "flood":
                for _ in range(9):
                    await self.say("x" * 2**20)
                return "flooded"
            case "churn":
                call = schema.ToolCallStart(session_update="tool_call", tool_call_id="c", title="a call")
                for _ in range(10_001):
                    await self.client.session_update("s1", call)
                return "churned"
            case "hoard":
                for number in range(20):
                    params = {"sessionId": "s1", "path": paths[0]}
                    request = {"jsonrpc": "2.0", "id": f"r{number}", "method": "fs/read_text_file", "params": params}
                    send_raw(json.dumps(request))
                # This blocks the loop, so no answer is read.
                time.sleep(600)  # noqa: ASYNC251
            case "babble":
                for _ in range(129):
                    send_raw(" " * 2**20)
                return "babbled"
            case "longid":
                call = schema.ToolCallStart(session_update="tool_call", tool_call_id="c" * 5000, title="a call")
                await self.client.session_update("s1", call)
                return "sent"
            case "fill":
                Path(words[0]).write_bytes(bytes(2 * 2**20))
                return "filled"
            case "hang":
                helper = await asyncio.create_subprocess_exec("sleep", "600", start_new_session=True)
                await self.say("halfway")
                await self.client.write_text_file(session_id="s1", path=paths[0], content=f"{os.getpid()} {helper.pid}")
                await asyncio.sleep(600)
            case _:
                print("out of cheese", file=sys.stderr, flush=True)
                os._exit(3)

    async def prompt(self, prompt, **_):
        lines = []
        for order in prompt[0].text.splitlines()[-1].split(";"):
            try:
                lines.append(await self.obey(prompt[0].text, *order.split()))
            except (acp.RequestError, OSError) as error:
                lines.append(str(error))
        await self.say("\n".join(lines))
        return schema.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))

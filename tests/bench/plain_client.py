"""Time reads through `creel mcp`, and `cat` under bubblewrap, from a client that uses only the standard library.

Usage: plain_client.py CREEL BUBBLEWRAP_COMMAND...
Prints two lines of nanoseconds: the reads, then the runs of the command.
"""

import json
import subprocess
import sys
import time


def main(creel: str, cat: list[str]) -> None:
    reads, cats = [], []
    with subprocess.Popen([creel, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        requests, replies = server.stdin, server.stdout
        assert requests and replies

        def send(**message: object) -> None:
            requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            requests.flush()

        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        send(id=0, method="initialize", params=hello)
        replies.readline()
        send(method="notifications/initialized")
        for _ in range(10):
            for _ in range(1000):
                began = time.perf_counter_ns()
                send(id=1, method="tools/call", params={"name": "read", "arguments": {"path": "4k.txt"}})
                text = json.loads(replies.readline())["result"]["content"][0]["text"]
                reads.append(time.perf_counter_ns() - began)
                assert len(text) >= 4095, text
            for _ in range(50):
                began = time.perf_counter_ns()
                output = subprocess.run(cat, capture_output=True, check=True).stdout
                cats.append(time.perf_counter_ns() - began)
                assert len(output) == 4096
    print(*reads)
    print(*cats)


main(sys.argv[1], sys.argv[2:])

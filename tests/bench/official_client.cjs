// Times calls of `echo` through the official TypeScript client.
// Usage: node official_client.cjs SERVER. For each count on stdin, it prints that many times, in nanoseconds.
const { createInterface } = require("node:readline");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function main(command) {
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(new StdioClientTransport({ command, stderr: "ignore" }));
  for await (const count of createInterface({ input: process.stdin })) {
    const times = [];
    while (times.length < Number(count)) {
      const began = process.hrtime.bigint();
      const result = await client.callTool({ name: "echo", arguments: { message: "hi" } });
      times.push(process.hrtime.bigint() - began);
      if (result.content[0].text !== "Echo: hi") throw new Error(JSON.stringify(result));
    }
    console.log(times.join(" "));
  }
  await client.close();
}

main(process.argv[2]);

// Takes the official TypeScript client through an agent's loop. Usage: node agent.js BINARY WORKSPACE
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, workspace] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args: ["mcp", "--allow-mutations", "--dir", workspace] }));

async function call(name, args, options) {
  const reply = await client.callTool({ name, arguments: args }, undefined, options);
  assert.deepEqual(JSON.parse(reply.content[0].text), reply.structuredContent);
  assert.equal(reply.isError ?? false, !reply.structuredContent.ok);
  return reply.structuredContent;
}

assert.match(client.getInstructions(), /validate/);
assert.ok((await client.listTools()).tools.some((tool) => tool.name === "run_pipeline"));
for (const { uri } of (await client.listResources()).resources) {
  assert.ok((await client.readResource({ uri })).contents[0].text.length > 1000, uri);
}

const config = "name: p\nsource: {type: file, path: in.csv}\nsink: {type: file, path: out.jsonl}\n";
const { error } = await call("validate", { config: config.replace("path", "pth") });
assert.deepEqual(error.fix, { op: "rename", configPath: "/source/pth", value: "path" });
assert.deepEqual((await call("preview", { config })).result.records, [{ id: "9007199254740993", amount: "0.10" }]);
assert.equal((await call("run_pipeline", { config })).summary.written, 1);

// An endless run reports progress, and giving up on the call cancels it.
const endless = "name: endless\nsource: {type: generator, rows: 1000000, rate: 50}\nsink: {type: log, limit: 0}\n";
const patience = new AbortController();
const onprogress = ({ progress }) => progress > 0 && patience.abort();
await assert.rejects(call("run_pipeline", { config: endless }, { signal: patience.signal, onprogress }));
const [{ run_id }] = (await call("list_runs", { pipeline: "endless" })).result.runs;
assert.equal((await call("get_run", { run_id })).result.state, "cancelled");

await client.close();

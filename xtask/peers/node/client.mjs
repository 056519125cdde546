// A client on the official TypeScript SDK. Its argument is JSON: a `command` or a `url`, and the
// `steps`, each a method of the client and its parameters. It prints what each gives.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const { command, url, steps } = JSON.parse(process.argv[2]);
const transport = url
  ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: "Bearer secret" } } })
  : new StdioClientTransport({ command: command[0], args: command.slice(1), stderr: "ignore" });

const client = new Client({ name: "typescript-sdk", version: "1" }, { capabilities: { elicitation: { form: {}, url: {} } } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada" } }));
await client.connect(transport);

const results = [];
for (const [method, params] of steps) {
  results.push(await client[method](params));
}
console.log(JSON.stringify(results));
await client.close();

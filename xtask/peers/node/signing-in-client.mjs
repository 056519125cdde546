// A client on the official TypeScript SDK that knows only a server's URL, and signs in by itself.
// Its arguments are that URL and the person at the browser. It prints the access token and the tools.
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, user] = process.argv.slice(2);
const redirectUrl = "http://127.0.0.1/callback";
const saved = {};

// Follows redirects with cookies, up to the one that has the code.
async function browse(link) {
  const cookies = new Map([["user", `user=${user}`]]);
  while (!link.href.startsWith(redirectUrl)) {
    const page = await fetch(link, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
    for (const cookie of page.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    if (!page.headers.has("location")) throw new Error(await page.text());
    link = new URL(page.headers.get("location"), link);
  }
  saved.code = link.searchParams.get("code");
}

const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], application_type: "native", token_endpoint_auth_method: "none" },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  redirectToAuthorization: browse,
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "typescript-sdk", version: "1" });

const refused = newTransport();
await newClient()
  .connect(refused)
  .catch((error) => (error instanceof UnauthorizedError ? refused.finishAuth(saved.code) : Promise.reject(error)));

const client = newClient();
await client.connect(newTransport());
const { tools } = await client.listTools();
console.log(JSON.stringify([saved.tokens.access_token, tools.map((tool) => tool.name)]));
await client.close();

// oidc-provider, and a server on the official TypeScript SDK that takes its tokens. The provider
// approves every sign-in, for the account in the cookie `account` or else for Ada. It rotates
// refresh tokens, and revokes the whole grant if one is used twice.
//
// Each argument is the PEM file of a key. The client with that file's name signs its assertions with it.
import { createPublicKey } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { parse } from "node:path";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import Provider, { errors } from "oidc-provider";

async function listen() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return [server, `http://127.0.0.1:${server.address().port}`];
}

const [authServer, issuer] = await listen();
const [mcpServer, origin] = await listen();
const resource = `${origin}/mcp`;

const service = { grant_types: ["client_credentials"], response_types: [], redirect_uris: [] };
const withKey = (file) => ({
  ...service,
  client_id: parse(file).name,
  token_endpoint_auth_method: "private_key_jwt",
  jwks: { keys: [{ ...createPublicKey(readFileSync(file)).export({ format: "jwk" }), kid: "current" }] },
});

const provider = new Provider(issuer, {
  clients: [
    { ...service, client_id: "with-secret", client_secret: "a secret: 100% $HOME+" },
    ...process.argv.slice(2).map(withKey),
  ],
  scopes: ["openid", "offline_access", "tools"],
  rotateRefreshToken: true,
  enabledJWA: { clientAuthSigningAlgValues: ["PS256", "RS512", "ES256", "ES384", "ES512", "Ed25519"] },
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo(_ctx, wanted) {
        if (wanted !== resource) throw new errors.InvalidTarget();
        return { scope: "tools", audience: resource, accessTokenFormat: "opaque" };
      },
    },
  },
});

const valid = new Map();
const counts = { refreshed: 0, refused: 0 };
provider.on("access_token.saved", (token) => valid.set(token.jti, token));
provider.on("client_credentials.saved", (token) => valid.set(token.jti, token));
provider.on("grant.success", (ctx) => (counts.refreshed += ctx.oidc.params.grant_type === "refresh_token"));
provider.on("grant.error", () => (counts.refused += 1));
provider.on("grant.revoked", () => valid.clear());

const registered = [];
provider.on("registration_create.success", (_ctx, client) => registered.push(client.applicationType));

const headers = new Set();
for (const server of [authServer, mcpServer]) {
  server.on("request", (request) => request.rawHeaders.forEach((it) => headers.add(it)));
}

async function approve(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = request.headers.cookie.match(/(?:^|; )account=([^;]+)/)?.[1] ?? "ada";
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(resource, "tools");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const answerAsProvider = provider.callback();
authServer.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? approve : answerAsProvider)(request, response),
);

// Refusals are held back until this many are due, so that their clients all refresh at one moment.
let together = 0;
const held = [];

function refuse(response) {
  held.push(response);
  if (held.length < together) return;
  together = 0;
  const challenge = `Bearer resource_metadata="${origin}/.well-known/oauth-protected-resource"`;
  held.splice(0).forEach((it) => it.writeHead(401, { "www-authenticate": challenge }).end());
}

async function serveMcp(request, response) {
  const token = valid.get(request.headers.authorization?.replace("Bearer ", ""));
  if (token?.aud !== resource || !token.scopes.has("tools")) return refuse(response);
  const server = new McpServer({ name: "oidc", version: "1" });
  server.registerTool("whoami", {}, () => ({ content: [{ type: "text", text: token.accountId ?? token.clientId }] }));
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response);
}

mcpServer.on("request", (request, response) => {
  const url = new URL(request.url, origin);
  const json = (body) => response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
  switch (url.pathname) {
    case "/mcp":
      return serveMcp(request, response);
    case "/.well-known/oauth-protected-resource":
      return json({ resource, authorization_servers: [issuer], scopes_supported: ["tools"] });
    case "/expire":
      valid.clear();
      together = Number(url.searchParams.get("together"));
      return json({});
    case "/state":
      return json({ issuer, ...counts });
    case "/registered":
      return json(registered);
    case "/headers":
      return json([...headers]);
    default:
      return response.writeHead(404).end();
  }
});
console.log(resource);

// oidc-provider as a team's identity provider. It gives JWTs for the audience in its argument, and
// approves each sign-in as the person in the browser's cookie `user`. `/rotate` replaces its key.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

import Provider from "oidc-provider";

const ROLES = { ada: ["developer"], bob: ["reader"] };
const audience = process.argv[2];

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

function withNewKey() {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  return new Provider(issuer, {
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    clients: [
      { client_id: "job", client_secret: "secret", grant_types: ["client_credentials"], response_types: [], redirect_uris: [] },
    ],
    scopes: ["openid", "offline_access", "tools"],
    extraTokenClaims: (_ctx, token) => ({ roles: ROLES[token.accountId] ?? ["reader"] }),
    features: {
      clientCredentials: { enabled: true },
      devInteractions: { enabled: false },
      registration: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_ctx, wanted) => ({ scope: "tools", audience: wanted, accessTokenFormat: "jwt" }),
      },
    },
  });
}

let provider = withNewKey();

async function approve(request, response) {
  const accountId = /user=(\w+)/.exec(request.headers.cookie)[1];
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(audience, "tools");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

server.on("request", (request, response) => {
  if (request.url.startsWith("/interaction/")) return approve(request, response);
  if (request.url !== "/rotate") return provider.callback()(request, response);
  provider = withNewKey();
  return response.end();
});
console.log(issuer);

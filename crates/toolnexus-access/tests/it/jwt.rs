//! Tokens and faults that a real provider cannot be made to give. The interop tests have a real one.

use std::sync::Arc;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use fixture_servers::{ScriptedHttp, Sent};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp as now};
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolnexus_core::ErrorKind;

use crate::{ABC, Access, File, tool, until_noticed};

const AUDIENCE: &str = "https://tools.example.com/mcp";

struct Key(&'static str, EncodingKey);

impl Key {
    fn new(id: &'static str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Self(
            id,
            EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref()),
        )
    }

    fn jwk(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.1, Algorithm::ES256).unwrap());
        jwk["kid"] = self.0.into();
        jwk
    }

    fn sign(&self, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(self.0.to_owned());
        jsonwebtoken::encode(&header, claims, &self.1).unwrap()
    }
}

struct Provider {
    http: ScriptedHttp,
    /// Its documents, by their paths.
    documents: Arc<Mutex<Value>>,
    key: Key,
    file: File,
}

impl Provider {
    fn new(settings: &str) -> Self {
        let documents = Arc::<Mutex<Value>>::default();
        let served = Arc::clone(&documents);
        let http = ScriptedHttp::start(move |request| match served.lock().get(&request.target) {
            Some(document) => Sent::json(document),
            None => Sent::new(404, "text/plain", "no"),
        });
        let (issuer, key) = (http.url("/realm"), Key::new("first"));
        *documents.lock() = json!({
            "/realm/.well-known/openid-configuration": {"issuer": issuer, "jwks_uri": http.url("/keys")},
            "/keys": {"keys": [{"kty": "unheard of"}, {"kty": "oct", "k": "c2VjcmV0"}, key.jwk()]},
        });
        let file = File::new(format!(
            "version = 1
            [jwt]
            issuer = '{issuer}/'
            audience = '{AUDIENCE}'
            {settings}
            [callers.ci]
            token_sha256 = '{ABC}'
            roles = ['ops']
            variables.KEY = 'of ci'
            [roles.ops]
            tools = ['deploy']"
        ));
        Self {
            http,
            documents,
            key,
            file,
        }
    }

    /// Valid claims, with these in their place. `null` leaves one out.
    fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({"iss": self.http.url("/realm"), "aud": AUDIENCE, "sub": "ada", "exp": now() + 600, "roles": ["ops"]});
        let all = claims.as_object_mut().unwrap();
        all.extend(changes.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        claims
    }

    fn token(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }
}

async fn may_deploy(access: &Access, token: &str) -> bool {
    let cx = access.identify_token(token).await.unwrap();
    access.allows(&cx, &tool("extra", "deploy"))
}

#[tokio::test]
async fn issuer_audience_time_subject_and_algorithm_are_each_checked() {
    let provider = Provider::new("");
    let access = provider.file.open().await;
    let several = json!({"aud": ["other", AUDIENCE], "nbf": now() + 5});
    assert!(may_deploy(&access, &provider.token(several)).await);

    let mut refused = Vec::from(
        [
            (json!({"iss": "https://id.example.com"}), "another issuer"),
            (json!({"iss": null}), "no valid `iss`"),
            (
                json!({"aud": format!("{AUDIENCE}/other")}),
                "another audience",
            ),
            (json!({"aud": null}), "no valid `aud`"),
            (json!({"exp": now() - 1}), "has expired"),
            (json!({"exp": null}), "no valid `exp`"),
            (json!({"exp": "tomorrow"}), "no valid `exp`"),
            (json!({"nbf": now() + 600}), "not valid yet"),
            (json!({"sub": null}), "no valid `sub`"),
            (json!({"sub": ""}), "no valid `sub`"),
            (json!({"cnf": {"jkt": "x"}}), "no bearer token"),
        ]
        .map(|(changes, why)| (provider.token(changes), why)),
    );
    let (claims, secret) = (
        provider.claims(json!({})),
        EncodingKey::from_secret(b"secret").unwrap(),
    );
    let part = |json: &Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    refused.extend([
        (
            jsonwebtoken::encode(&Header::default(), &claims, &secret).unwrap(),
            "with HS256",
        ),
        (
            format!("{}.{}.", part(&json!({"alg": "none"})), part(&claims)),
            "not known",
        ),
        (Key::new("first").sign(&claims), "not signed by a key"),
        ("a.b.c".to_owned(), "not known"),
    ]);
    for (token, why) in refused {
        let error = access.identify_token(&token).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unauthorized);
        assert!(error.to_string().contains(why), "{why}: {error}");
    }

    provider
        .file
        .change(&access, "[jwt]", "[jwt]\nalgorithms = 'rs256'")
        .await;
    let error = access
        .identify_token(&provider.token(json!({})))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("with ES256"));
}

#[tokio::test]
async fn roles_are_found_where_providers_put_them() {
    for (claim, changes) in [
        (
            "realm_access.roles",
            json!({"realm_access": {"roles": ["other", "ops"]}}),
        ),
        (
            "https://example.com/roles",
            json!({"https://example.com/roles": ["ops"]}),
        ),
        ("scope", json!({"scope": "openid ops"})),
        ("project:roles", json!({"project:roles": {"ops": {}}})),
    ] {
        let provider = Provider::new(&format!("roles_claim = '{claim}'"));
        let access = provider.file.open().await;
        assert!(!may_deploy(&access, &provider.token(json!({}))).await);
        until_noticed(&access, "check `roles_claim`").await;
        assert!(
            may_deploy(&access, &provider.token(changes)).await,
            "{claim}"
        );
        assert!(access.notices().is_empty());
    }
}

#[tokio::test]
async fn a_subject_gets_its_own_entry_and_never_that_of_a_named_token() {
    let provider = Provider::new("[callers.'jwt:ada']\nvariables.KEY = 'of ada'");
    let access = provider.file.open().await;
    let token = provider.token(json!({"sub": "ci", "roles": []}));
    let ci = access.identify_token(&token).await.unwrap();
    assert_eq!((ci.caller(), ci.variable("KEY")), (Some("jwt:ci"), None));
    assert!(!may_deploy(&access, &token).await);

    let token = provider.token(json!({}));
    let ada = access.identify_token(&token).await.unwrap();
    assert!(ada.variable("KEY") == Some("of ada") && may_deploy(&access, &token).await);
    provider
        .file
        .change(&access, "'of ada'", "'of ada'\nroles = []")
        .await;
    assert!(!may_deploy(&access, &token).await);

    provider
        .file
        .change(&access, AUDIENCE, "https://other.example.com")
        .await;
    assert!(ada.is_cancelled() && ci.is_cancelled());
    assert!(access.identify_token(&token).await.is_err());
}

#[tokio::test]
async fn a_new_key_works_at_once_and_a_withdrawn_one_stops_even_for_a_known_token() {
    let provider = Provider::new("");
    let (access, old) = (provider.file.open().await, provider.token(json!({})));
    assert!(may_deploy(&access, &old).await);
    let new = Key::new("second");
    provider.documents.lock()["/keys"]["keys"] = json!([new.jwk()]);
    assert!(may_deploy(&access, &new.sign(&provider.claims(json!({})))).await);
    assert!(access.identify_token(&old).await.is_err());
}

#[tokio::test]
async fn forged_tokens_do_not_flood_the_provider() {
    let provider = Provider::new("");
    let access = provider.file.open().await;
    let forged = Key::new("unknown").sign(&provider.claims(json!({})));
    for _ in 0..200 {
        assert!(access.identify_token(&forged).await.is_err());
    }
    let received = provider.http.received();
    assert!(received.iter().filter(|it| it.target == "/keys").count() < 10);
}

#[tokio::test]
async fn a_provider_that_is_down_or_is_another_refuses_only_what_cannot_be_checked() {
    let provider = Provider::new("");
    let path = "/realm/.well-known/openid-configuration";
    let good = provider.documents.lock()[path].clone();
    provider.documents.lock()[path]["issuer"] = "https://id.example.com".into();
    let (access, token) = (provider.file.open().await, provider.token(json!({})));
    let error = access.identify_token(&token).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    until_noticed(&access, "is that of the issuer").await;
    assert!(may_deploy(&access, "abc").await);

    // It comes back with only the document of RFC 8414.
    let keys = provider.documents.lock()["/keys"].take();
    *provider.documents.lock() =
        json!({"/.well-known/oauth-authorization-server/realm": good, "/keys": keys});
    fixture_servers::wait_until("it is back", || access.notices().is_empty()).await;
    *provider.documents.lock() = json!({});
    assert!(may_deploy(&access, &token).await);

    let metadata = access.resource_metadata().unwrap();
    assert_eq!(metadata["resource"], AUDIENCE);
    assert_eq!(
        metadata["authorization_servers"],
        json!([provider.http.url("/realm")])
    );
}

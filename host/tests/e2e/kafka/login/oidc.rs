use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;
use crate::support::{HttpMock, free_port};

const TOKEN_SECONDS: i64 = 6;

pub fn settings(issuer: &str, secret: &str) -> String {
    format!(
        "{SASL}\nsasl.mechanism = 'OAUTHBEARER'\nsasl.oauthbearer.method = 'oidc'\n\
         sasl.oauthbearer.token.endpoint.url = 'http://{issuer}/token'\nsasl.oauthbearer.scope = 'read write'\n\
         sasl.oauthbearer.client.id = 'shop'\nsasl.oauthbearer.client.secret = '{secret}'\n"
    )
}

/// Signs short-lived JWTs for the client `shop` with the secret `hunter2`.
struct Issuer {
    keys: Workspace,
    is_down: AtomicBool,
}

impl Issuer {
    fn start() -> (Arc<Self>, HttpMock) {
        let issuer = Arc::new(Self { keys: Workspace::new(), is_down: AtomicBool::new(false) });
        issuer.openssl("genrsa -out key.pem 2048");
        let modulus = String::from_utf8(issuer.openssl("rsa -in key.pem -noout -modulus")).unwrap();
        let modulus =
            BASE64_URL_SAFE_NO_PAD.encode(hex::decode(modulus.trim().trim_start_matches("Modulus=")).unwrap());
        let key = json!({"kty": "RSA", "kid": "only", "alg": "RS256", "use": "sig", "n": modulus, "e": "AQAB"});
        issuer.keys.write("jwks.json", json!({"keys": [key]}).to_string());
        let served = issuer.clone();
        (issuer, HttpMock::start(move |request| served.clone().answer(request)))
    }

    fn openssl(&self, arguments: &str) -> Vec<u8> {
        let ran = Command::new("openssl").current_dir(self.keys.path("")).args(arguments.split(' ')).output().unwrap();
        assert!(ran.status.success(), "{ran:?}");
        ran.stdout
    }

    async fn answer(self: Arc<Self>, request: Request) -> Response {
        let login = request.headers()["authorization"].clone();
        let form = axum::body::to_bytes(request.into_body(), 1024).await.unwrap();
        if self.is_down.load(SeqCst) {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        if login != format!("Basic {}", BASE64_STANDARD.encode("shop:hunter2"))
            || form != "grant_type=client_credentials&scope=read+write"
        {
            let refusal = json!({"error": "invalid_client", "error_description": "hunter3 is wrong"});
            return (StatusCode::UNAUTHORIZED, refusal.to_string()).into_response();
        }
        let claims = json!({"sub": "shop", "aud": "kafka", "iat": now() / 1000, "exp": now() / 1000 + TOKEN_SECONDS});
        let parts = [json!({"alg": "RS256", "kid": "only"}), claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        self.keys.write("signed", &signed);
        let signature = BASE64_URL_SAFE_NO_PAD.encode(self.openssl("dgst -sha256 -sign key.pem signed"));
        json!({"access_token": format!("{signed}.{signature}"), "token_type": "Bearer"}).to_string().into_response()
    }

    /// A broker that verifies its tokens, and has each connection log in again before its token ends.
    fn broker(&self, port: u16) -> Broker {
        let keys = format!("file:{}", self.keys.path("jwks.json").display());
        let (own, package) = ("listener.name.sasl_plaintext", "org.apache.kafka.common.security.oauthbearer");
        Broker::with_settings(|listeners| {
            vec![
                format!("listeners={listeners},SASL_PLAINTEXT://127.0.0.1:{port}"),
                "sasl.enabled.mechanisms=OAUTHBEARER".into(),
                format!("{own}.oauthbearer.sasl.jaas.config={package}.OAuthBearerLoginModule required;"),
                format!(
                    "{own}.oauthbearer.sasl.server.callback.handler.class={package}.OAuthBearerValidatorCallbackHandler"
                ),
                format!("{own}.oauthbearer.connections.max.reauth.ms=60000"),
                format!("sasl.oauthbearer.jwks.endpoint.url={keys}"),
                "sasl.oauthbearer.expected.audience=kafka".into(),
                "sasl.oauthbearer.clock.skew.seconds=0".into(),
                format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}"),
            ]
        })
    }
}

#[test]
fn every_client_stays_logged_in_beyond_its_token_and_through_an_outage_of_the_issuer() {
    let ((issuer, mock), port) = (Issuer::start(), free_port());
    let broker = issuer.broker(port);
    // Only a cluster has every kind of client.
    let mut jobs = ["cluster = true", ""].map(|option| Job::counting(&broker, 1).with(option));
    for job in &mut jobs {
        job.kafka = format!("[kafka]\nbootstrap.servers = '127.0.0.1:{port}'\n{}", settings(&mock.address, "hunter2"));
    }
    let mut running = jobs.each_ref().map(Job::start);
    let count_to = |count: usize| {
        jobs.iter().for_each(|job| job.write("events", 0, [event("a", count as i64)]));
        jobs.iter().for_each(|job| drop(job.await_rows("main", count)));
    };
    count_to(1);
    let first_tokens_end = now() + (TOKEN_SECONDS + 1) * 1000;
    eventually("the first tokens to expire", || (now() > first_tokens_end).then_some(()));
    count_to(2);

    issuer.is_down.store(true, SeqCst);
    let last_tokens_end = now() + (TOKEN_SECONDS + 1) * 1000;
    eventually("the last tokens to expire", || (now() > last_tokens_end).then_some(()));
    jobs.iter().for_each(|job| job.write("events", 0, [event("a", 3)]));
    running.iter_mut().for_each(|process| process.says("answers 503"));
    issuer.is_down.store(false, SeqCst);
    count_to(4);
    for (job, process) in jobs.iter().zip(running) {
        assert!(!process.terminate().succeeds().stderr.contains("hunter2"));
        assert_eq!(counts(&job.rows("main")), ["a 1", "a 2", "a 3", "a 4"]);
    }
}

#[test]
fn a_refusal_stops_the_job_and_an_issuer_that_is_away_is_named() {
    let ((_, mock), broker) = (Issuer::start(), RefusingBroker::start());
    let [wrong, right] = [("hunter3", ""), ("hunter2", "sasl.oauthbearer.extensions = 'cluster=lkc-1, pool=a=b'")]
        .map(|(secret, more)| job_at(&broker.address, &(settings(&mock.address, secret) + more)));
    let hanging_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let away = job_at(&broker.address, &settings(&hanging_up.local_addr().unwrap().to_string(), "hunter2"));
    thread::spawn(move || hanging_up.incoming().for_each(drop));
    let [wrong_run, right_run, mut waiting] = [&wrong, &right, &away].map(|workspace| workspace.start("run job.toml"));

    let refused = wrong_run.finish().fails_with(&["cannot log in", "401", "invalid_client", "client.secret"]);
    assert!(!refused.stderr.contains("hunter3"));
    right_run.finish().fails_with(&["cannot log in", "Access denied"]);
    assert_eq!(broker.last_login()[1..], ["cluster=lkc-1", "pool=a=b"]);
    waiting.says("cannot reach the token issuer at http://127.0.0.1");
    waiting.terminate().succeeds();
}

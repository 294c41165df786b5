use std::process::Command;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;
use crate::support::{HttpMock, checkout};

/// Prints the URL that AWS's own MSK signer would make with botocore, at the time that a token names. It only computes.
const SIGN: &str = r#"
import sys
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

time, key, secret, session = sys.argv[1:]
signer = SigV4QueryAuth(Credentials(key, secret, session or None), "kafka-cluster", "eu-west-1", expires=900)
request = AWSRequest("GET", "https://kafka.eu-west-1.amazonaws.com/", params={"Action": "kafka-cluster:Connect"})
request.context["timestamp"] = time
signer._modify_request_before_signing(request)
text = signer.string_to_sign(request, signer.canonical_request(request))
signer._inject_signature_to_request(request, signer.signature(text, request))
print(request.url)
"#;

fn assert_signed_with(token: &str, keys: [&str; 3]) {
    let parts = |url: &str| {
        let url = url::Url::parse(url.trim()).unwrap();
        let mut parameters: std::collections::BTreeMap<_, _> = url.query_pairs().into_owned().collect();
        parameters.remove("User-Agent");
        (url[..url::Position::AfterPath].to_owned(), parameters)
    };
    let sent = parts(std::str::from_utf8(&BASE64_URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap());
    let mut python = Command::new(checkout("scripts/s3"));
    let wanted = Running::spawn(python.args(["python", "-c", SIGN, &sent.1["X-Amz-Date"]]).args(keys)).finish();
    assert_eq!(sent, parts(&wanted.succeeds().stdout));
}

#[test]
fn the_token_is_signed_as_botocore_signs_it_with_the_jobs_keys_or_else_the_hosts() {
    let (broker, aws) = (RefusingBroker::start(), HttpMock::start(|_| async { StatusCode::NOT_FOUND.into_response() }));
    let token_with = |keys: &str| {
        let login = format!("{SASL}\nsasl.mechanism = 'AWS_MSK_IAM'\nsasl.aws.region = 'eu-west-1'\n{keys}");
        let workspace = job_at(&broker.address, &login);
        let mut command = workspace.command("run job.toml");
        // Nothing may lead to the machine's own credentials, or to a real service.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
            command.env_remove(name);
        }
        command.envs(
            ["AWS_METADATA_ENDPOINT", "AWS_ENDPOINT_URL_STS"].map(|name| (name, format!("http://{}", aws.address))),
        );
        command.envs([("AWS_ACCESS_KEY_ID", "HOSTTEST"), ("AWS_SECRET_ACCESS_KEY", "host"), ("NO_PROXY", "127.0.0.1")]);
        Running::spawn(&mut command).finish().fails_with(&["cannot log in", "Access denied"]);
        broker.last_login().remove(0)
    };
    let own =
        "sasl.aws.access.key.id = 'JOBTEST'\nsasl.aws.secret.access.key = 'a/b+c'\nsasl.aws.session.token = 'x+y/z=='";
    assert_signed_with(&token_with(own), ["JOBTEST", "a/b+c", "x+y/z=="]);
    assert_signed_with(&token_with(""), ["HOSTTEST", "host", ""]);
    assert_eq!(aws.requests(), NONE);
}

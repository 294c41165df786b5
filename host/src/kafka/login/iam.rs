//! Amazon MSK's IAM login. The token is a URL for `kafka-cluster:Connect`, presigned with Signature Version 4.

use std::env;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AwsCredential};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::{Credential, Failure, Properties, Token, take};
use crate::model::{Millis, Timestamp};

const KEY_ID: &str = "sasl.aws.access.key.id";
const SECRET: &str = "sasl.aws.secret.access.key";
const SERVICE: &str = "kafka-cluster";
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const LIFETIME: Millis = Millis(900_000);
/// A token ends with the keys that signed it, and a role's keys may have only five minutes left.
const RENEWAL: Millis = Millis(120_000);

#[derive(PartialEq, Eq)]
pub struct Signer {
    pub(super) region: String,
    /// Without them, the host's are used.
    keys: Option<Keys>,
}

#[derive(Clone, PartialEq, Eq)]
struct Keys {
    id: String,
    secret: String,
    session: Option<String>,
}

impl Signer {
    pub fn take(properties: &mut Properties) -> Result<Self> {
        let servers = properties.get("bootstrap.servers").cloned().unwrap_or_default();
        let is_plain = properties.get("security.protocol").is_some_and(|own| !own.eq_ignore_ascii_case("sasl_ssl"));
        ensure!(
            !(is_plain && region_in(&servers).is_some()),
            "MSK takes IAM only over TLS; set \"security.protocol\" = \"SASL_SSL\" in [kafka]"
        );
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let region = take(properties, "sasl.aws.region")
            .or_else(|| region_in(&servers))
            .or_else(|| variable("AWS_REGION"))
            .or_else(|| variable("AWS_DEFAULT_REGION"))
            .filter(|region| region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')))
            .context("[kafka] needs the cluster's region for AWS_MSK_IAM, as in \"sasl.aws.region\" = \"eu-west-1\"")?;
        // Keys that are written but empty must not give way to the host's.
        let has_keys = [KEY_ID, SECRET].iter().any(|name| properties.contains_key(*name));
        let keys = match [KEY_ID, SECRET, "sasl.aws.session.token"].map(|name| take(properties, name)) {
            [Some(id), Some(secret), session] => Some(Keys { id, secret, session }),
            [None, None, None] if !has_keys => None,
            _ => bail!("[kafka] needs both \"{KEY_ID}\" and \"{SECRET}\", or neither to use the host's credentials"),
        };
        Ok(Self { region, keys })
    }

    pub(super) fn fetch(&self) -> Result<Credential, Failure> {
        let keys = self.keys.clone().map_or_else(|| self.keys_of_host(), Ok).map_err(|error| {
            Failure::Outage(format!(
                "found no AWS credentials: {error}; give this machine a role, or set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY"
            ))
        })?;
        let now = jiff::Timestamp::now();
        let value = BASE64_URL_SAFE_NO_PAD.encode(presign(&keys, &self.region, now));
        let (token, now) =
            (Token { value, principal: keys.id, extensions: Vec::new() }, Timestamp(now.as_millisecond()));
        Ok(Credential { token: Some(token), renew_at: now + RENEWAL, expires_at: now + LIFETIME })
    }

    /// Found as for savepoints in S3: in the environment, by web identity, or as a container's or an instance's role.
    fn keys_of_host(&self) -> Result<Keys> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let store = AmazonS3Builder::from_env()
            .with_region(&self.region)
            .with_bucket_name("unused")
            .with_retry(once)
            .build()?;
        let found = runtime.block_on(store.credentials().get_credential())?;
        let AwsCredential { key_id, secret_key, token } = &*found;
        Ok(Keys { id: key_id.clone(), secret: secret_key.clone(), session: token.clone() })
    }
}

/// As in `b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098`.
fn region_in(servers: &str) -> Option<String> {
    let (before, _) = servers.split_once(".amazonaws.com")?;
    let (before, region) = before.rsplit_once('.')?;
    (before.ends_with(".kafka") || before.ends_with(".kafka-serverless")).then(|| region.to_owned())
}

fn presign(keys: &Keys, region: &str, now: jiff::Timestamp) -> String {
    let (host, time) = (format!("kafka.{region}.amazonaws.com"), now.strftime("%Y%m%dT%H%M%SZ").to_string());
    let scope = format!("{}/{region}/{SERVICE}/aws4_request", &time[..8]);
    // In the order of their names, in which they are signed.
    let parameters = [
        ("Action", Some(format!("{SERVICE}:Connect"))),
        ("X-Amz-Algorithm", Some(ALGORITHM.to_owned())),
        ("X-Amz-Credential", Some(format!("{}/{scope}", keys.id))),
        ("X-Amz-Date", Some(time.clone())),
        ("X-Amz-Expires", Some((LIFETIME.0 / 1000).to_string())),
        ("X-Amz-Security-Token", keys.session.clone()),
        ("X-Amz-SignedHeaders", Some("host".to_owned())),
    ];
    let pair =
        |(name, value): (&str, Option<String>)| Some(format!("{name}={}", utf8_percent_encode(&value?, ESCAPED)));
    let query = parameters.into_iter().filter_map(pair).collect::<Vec<_>>().join("&");
    let digest = |text: &str| hex::encode(Sha256::digest(text));
    let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{}", digest(""));
    let key = scope.split('/').fold(format!("AWS4{}", keys.secret).into_bytes(), |key, part| sign(&key, part));
    let signature = hex::encode(sign(&key, &format!("{ALGORITHM}\n{time}\n{scope}\n{}", digest(&request))));
    format!("https://{host}/?{query}&X-Amz-Signature={signature}&User-Agent=mortise%2F{}", env!("CARGO_PKG_VERSION"))
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

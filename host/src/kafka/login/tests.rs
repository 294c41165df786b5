use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::*;

/// These tests only read settings. None fetches a credential.
fn prepared(settings: &[(&str, &str)]) -> (Properties, Result<Option<Provider>>) {
    let all = [("security.protocol", "SASL_SSL")].iter().chain(settings);
    let mut properties: Properties = all.map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let provider = prepare(&mut properties);
    (properties, provider)
}

#[test]
fn the_region_is_read_from_the_name_of_an_msk_broker() {
    for (servers, region) in [
        ("b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098,b-2.other:9098", "eu-west-1"),
        ("boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com:9098", "us-east-2"),
    ] {
        let settings = [("sasl.mechanism", "AWS_MSK_IAM"), ("bootstrap.servers", servers)];
        let (left, Ok(Some(Provider::Iam(signer)))) = prepared(&settings) else { panic!("{servers}") };
        assert_eq!((&*signer.region, &*left[MECHANISM]), (region, "OAUTHBEARER"));
        let plain = prepared(&[&settings[..], &[("security.protocol", "sasl_plaintext")]].concat()).1;
        assert!(plain.is_err_and(|error| error.to_string().contains("only over TLS")));
    }
}

#[test]
fn a_password_is_passed_over_without_a_sasl_protocol() {
    let settings = [("security.protocol", "PLAINTEXT"), ("sasl.mechanism", "PLAIN"), ("sasl.password", "")];
    assert!(matches!(prepared(&settings).1, Ok(None)));
}

#[test]
fn a_token_lasts_as_long_as_both_its_answer_and_its_claim_say() {
    let settings = [
        ("sasl.mechanism", "OAUTHBEARER"),
        (oidc::URL, "https://issuer.invalid/token"),
        ("sasl.oauthbearer.client.id", "id"),
        ("sasl.oauthbearer.client.secret", "secret"),
    ];
    let Ok(Some(Provider::Oidc(issuer))) = prepared(&settings).1 else { panic!() };
    let jwt = |end: i64| format!("head.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": end}).to_string()));
    let times = |answer: Value| {
        let read = issuer.read(&answer, Timestamp(100_000)).map_err(|error| error.to_string());
        read.map(|credential| [credential.renew_at.0 / 1000, credential.expires_at.0 / 1000])
    };
    assert_eq!(times(json!({"access_token": jwt(160)})), Ok([130, 160]));
    assert_eq!(times(json!({"access_token": jwt(160), "expires_in": 20})), Ok([110, 120]));
    assert_eq!(times(json!({"access_token": "opaque", "expires_in": "20"})), Ok([110, 120]));
    assert_eq!(times(json!({"access_token": jwt(i64::MAX)})), Ok([1_296_100, 2_592_100]));
    for (answer, words) in [
        (json!({"access_token": jwt(100)}), "expired already"),
        (json!({"access_token": "opaque"}), "no expiry"),
        (json!({"access_token": "a\u{1}b", "expires_in": 20}), "without an access_token"),
        (json!([]), "without an access_token"),
    ] {
        assert!(times(answer).unwrap_err().contains(words), "{words}");
    }
}

#[test]
#[cfg(feature = "kerberos")]
fn a_process_holds_tickets_of_one_principal() {
    let keytab = tempfile::NamedTempFile::new().unwrap();
    let login = |principal| {
        let settings =
            [("sasl.kerberos.principal", principal), ("sasl.kerberos.keytab", keytab.path().to_str().unwrap())];
        Login::shared(prepared(&settings).1.unwrap().unwrap())
    };
    let first = login("ann").unwrap();
    assert!(login("ann").is_ok() && login("bo").is_err());
    drop(first);
    assert!(login("bo").is_ok());
}

//! A PostgreSQL URL, with the TLS parameters that libpq has and the driver lacks.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use native_tls::{Certificate, TlsConnector};
use percent_encoding::percent_decode_str;
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

const EXAMPLE: &str = "postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=verify-full";

pub fn parse(url: &str) -> Result<(Config, MakeTlsConnector)> {
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut mode, mut root, mut others) = (None, None, Vec::new());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", value)) => root = Some(percent_decode_str(value).decode_utf8_lossy()),
            Some((name @ ("sslcert" | "sslkey" | "sslcrl"), _)) => {
                bail!("`postgres` has `{name}`, which is not supported; remove it, and log in with a password")
            }
            _ => others.push(parameter),
        }
    }
    let config = format!("{place}?{}", others.join("&")).parse::<Config>().ok();
    let mut config = config.with_context(|| format!("`postgres` is not a valid URL; write {EXAMPLE}"))?;
    let mut tls = TlsConnector::builder();
    // As in libpq, the system's authorities are of use only with the server's name.
    let mode = mode.unwrap_or(if root.as_deref() == Some("system") { "verify-full" } else { "prefer" });
    config.ssl_mode(match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => bail!("`sslmode` of `postgres` must be disable, allow, prefer, require, verify-ca or verify-full"),
    });
    let is_optional = config.get_ssl_mode() == SslMode::Prefer;
    // Whoever accepts no TLS at all has no use for a certificate, and many servers sign their own.
    tls.danger_accept_invalid_certs(is_optional && root.is_none());
    tls.danger_accept_invalid_hostnames(is_optional || mode == "verify-ca");
    if let Some(file) = root.filter(|file| file != "system" && mode != "disable") {
        let pem = fs::read(&*file).with_context(|| format!("cannot read {file}, the `sslrootcert` of `postgres`"))?;
        let authorities = Certificate::stack_from_pem(&pem).unwrap_or_default();
        ensure!(!authorities.is_empty(), "{file}, the `sslrootcert` of `postgres`, holds no certificate in PEM form");
        tls.disable_built_in_roots(true);
        for authority in authorities {
            tls.add_root_certificate(authority);
        }
    }
    Ok((config, MakeTlsConnector::new(tls.build()?)))
}

//! Where a script connects to. A tenant's addresses stand for the connections that the operator has granted.

use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::expression::Checked;
use crate::job::{TenantAccess, Trust};
use crate::sql::read::{Entry, Options};

#[derive(Clone, Copy)]
pub struct Access<'a>(pub &'a Trust);

impl<'a> Access<'a> {
    pub fn tenant(self) -> Option<&'a TenantAccess> {
        if let Trust::Tenant(access) = self.0 { Some(access) } else { None }
    }

    /// The `schema-registry` of the options that start with `prefix`.
    pub fn registry(self, options: &Options, prefix: &str) -> Checked<String> {
        let url = options.require(&format!("{prefix}url"))?;
        if let Some(tenant) = self.tenant() {
            let is_named = tenant.schema_registries.contains_key(&url.value);
            return if is_named {
                Ok(url.value.clone())
            } else {
                granted(url, &tenant.schema_registries, |own| same_place(own, &url.value))
            };
        }
        options.choice(&format!("{prefix}basic-auth.credentials-source"), &[("USER_INFO", ()), ("URL", ())])?;
        let login = options
            .get(&format!("{prefix}basic-auth.user-info"))
            .map(|login| login.value.split_once(':').unwrap_or((&login.value, "")));
        Ok(match login {
            // One variable may hold both parts.
            Some((whole, "")) if whole.starts_with("${") => url.value.replacen("://", &format!("://{whole}@"), 1),
            Some((user, password)) => with_login(&url.value, user, password),
            None => url.value.clone(),
        })
    }
}

/// The name of the connection that is meant by an address.
pub fn granted<T>(
    address: &Entry,
    connections: &BTreeMap<String, T>,
    is_meant: impl Fn(&T) -> bool,
) -> Checked<String> {
    connections.iter().find(|(_, connection)| is_meant(connection)).map(|(name, _)| name.clone()).ok_or_else(|| {
        let names = Vec::from_iter(connections.keys().map(|name| format!("'{name}'")));
        let fix = match (names.is_empty(), address.key.ends_with("-confluent.url")) {
            (true, _) => "ask the operator for one".to_owned(),
            (false, true) => format!("write {} in its place", names.join(" or ")),
            (false, false) => format!("write 'connection' = {} in its place", names.join(" or ")),
        };
        address.fault(format!("is not the address of a connection that you have; {fix}"))
    })
}

/// Whether two URLs have the same host, port and path.
pub fn same_place(a: &str, b: &str) -> bool {
    let place = |url| {
        url::Url::parse(url)
            .ok()
            .map(|url| url[url::Position::BeforeHost..url::Position::AfterPath].trim_end_matches('/').to_owned())
    };
    place(a).is_some_and(|a| Some(a) == place(b))
}

/// `${VAR}` stays as it is, for the job to fill in.
pub fn with_login(url: &str, user: &str, password: &str) -> String {
    let escape = |text: &str| {
        if text.starts_with("${") && text.ends_with('}') {
            text.to_owned()
        } else {
            utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
        }
    };
    url.replacen("://", &format!("://{}:{}@", escape(user), escape(password)), 1)
}

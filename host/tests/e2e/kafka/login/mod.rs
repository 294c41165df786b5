//! Logins with tokens and tickets. Every issuer, KDC and AWS service here is the test's own, on loopback.

mod iam;
#[cfg(feature = "kerberos")]
mod kerberos;
mod oidc;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::*;

const SASL: &str = "security.protocol = 'SASL_PLAINTEXT'";

/// A job that reads a topic at `servers`.
fn job_at(servers: &str, login: &str) -> Workspace {
    let (workspace, plugin) = (Workspace::new(), component("tests/guests/misbehaving"));
    let input = "[[input]]\nname = 'in'\ntopic = 'in'\nkey = 'key'";
    let kafka = format!("[kafka]\nbootstrap.servers = '{servers}'\n{login}");
    workspace.write("job.toml", format!("name = 'job'\nplugin.path = '{plugin}'\n{input}\n{kafka}"));
    workspace
}

/// Speaks Kafka's protocol as far as an OAUTHBEARER login, which it notes and refuses.
struct RefusingBroker {
    address: String,
    logins: Arc<Mutex<Vec<String>>>,
}

impl RefusingBroker {
    fn start() -> Self {
        let (socket, logins) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::default()));
        let (address, noted) = (socket.local_addr().unwrap().to_string(), logins.clone());
        thread::spawn(move || {
            for stream in socket.incoming().flatten() {
                let noted = noted.clone();
                thread::spawn(move || Self::converse(stream, &noted));
            }
        });
        Self { address, logins }
    }

    fn converse(mut stream: TcpStream, logins: &Mutex<Vec<String>>) -> std::io::Result<()> {
        const HANDSHAKE: u8 = 17;
        const VERSIONS: u8 = 18;
        const AUTHENTICATE: u8 = 36;
        loop {
            let mut size = [0; 4];
            stream.read_exact(&mut size)?;
            let mut request = vec![0; u32::from_be_bytes(size) as usize];
            stream.read_exact(&mut request)?;
            let body = match request[1] {
                VERSIONS => {
                    let up_to_1 = |api: u8| [0, api, 0, 0, 0, 1, 0];
                    [&[0, 0, 3][..], &up_to_1(HANDSHAKE), &up_to_1(AUTHENTICATE), &[0; 5]].concat()
                }
                HANDSHAKE => b"\0\0\0\0\0\x01\0\x0bOAUTHBEARER".to_vec(),
                _ => {
                    let text = String::from_utf8_lossy(&request);
                    logins.lock().extend(text.split_once("auth=Bearer ").map(|(_, login)| login.to_owned()));
                    [&b"\0\x3a\0\x0dAccess denied"[..], &[0; 12]].concat()
                }
            };
            stream.write_all(&[&(body.len() as u32 + 4).to_be_bytes(), &request[4..8], &body].concat())?;
        }
    }

    /// The token and the extensions of the last login.
    fn last_login(&self) -> Vec<String> {
        self.logins.lock().last().unwrap().split('\x01').filter(|part| !part.is_empty()).map(String::from).collect()
    }
}

#[test]
fn check_refuses_a_login_that_cannot_work_and_contacts_nobody() {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let mechanism = |name: &str| format!("{SASL}\nsasl.mechanism = '{name}'\n");
    let oidc = oidc::settings(&address, "hunter2");
    let iam = mechanism("AWS_MSK_IAM") + "sasl.aws.region = 'eu-west-1'\nsasl.aws.access.key.id = 'test'\n";
    let no_kerberos = if cfg!(feature = "kerberos") { "cannot read missing" } else { "FEATURES=kerberos" };
    for (login, words) in [
        (mechanism("OAUTHBEARER"), "nowhere to get a token"),
        (mechanism("OAUTHBEARER") + "sasl.oauthbearer.method = 'oidc'", "sasl.oauthbearer.token.endpoint.url"),
        (oidc.replace("client.secret = 'hunter2'", "client.secret = ''"), "sasl.oauthbearer.client.secret"),
        (oidc.replace("http://", "ftp://"), "must be a URL"),
        (oidc.replace(SASL, ""), "would never be used"),
        (oidc.replace("OAUTHBEARER", "PLAIN"), "is no setting of PLAIN"),
        (oidc.clone() + "sasl.oauthbearer.extensions = 'pool_id=1'", "letters only"),
        (oidc.clone() + "sasl.oauthbearer.assertion.file = 'a.jwt'", "a grant that Mortise lacks"),
        (oidc.clone() + "https.ca.location = 'job.toml'", "no certificate"),
        (iam.clone(), "needs both"),
        (iam.replace("eu-west-1", "example.com/"), "sasl.aws.region"),
        (iam.clone() + "sasl.aws.secret.access.key = 'hunter2'\nsasl.aws.role = 'r'", "\"sasl.aws.role\""),
        (mechanism("GSSAPI") + "sasl.kerberos.keytab = 'missing'", no_kerberos),
        (mechanism("SCRAM-SHA-1"), "which Kafka does not have"),
        (mechanism("PLAIN"), "sasl.username"),
        (format!("{SASL}\nsasl.username = 'ann'"), "needs \"sasl.mechanism\""),
        ("security.protocol = 'SSL'\nssl.ca.location = 'missing'".into(), "ssl.ca.location"),
        ("sasl.pasword = 'hunter2'".into(), "sasl.pasword"),
    ] {
        assert!(!job_at(&address, &login).run("check").fails_with(&[words]).stderr.contains("hunter2"));
    }
    for login in [oidc, iam + "sasl.aws.secret.access.key = 'hunter2'"] {
        job_at(&address, &login).run("check").succeeds();
    }
    socket.set_nonblocking(true).unwrap();
    assert!(socket.accept().is_err());
}

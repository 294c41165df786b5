use std::process::Command;

use super::*;
use crate::support::free_port;

const TICKET_SECONDS: i64 = 10;

/// MIT's KDC for the realm `MORTISE.TEST`, with a keytab for each of `kafka`, `shop` and `gone`.
struct Realm(Workspace);

impl Realm {
    fn new() -> Self {
        let (realm, port) = (Self(Workspace::new()), free_port());
        let folder = realm.0.path("").display().to_string();
        let settings = format!(
            "[libdefaults]\ndefault_realm = MORTISE.TEST\ndns_lookup_kdc = false\ndns_lookup_realm = false\nrdns = false\n\
             dns_canonicalize_hostname = false\nqualify_shortname = \"\"\nudp_preference_limit = 1\n\
             [realms]\nMORTISE.TEST = {{\nkdc = 127.0.0.1:{port}\nkdc_listen = 127.0.0.1:{port}\n\
             kdc_tcp_listen = 127.0.0.1:{port}\ndatabase_name = {folder}/principals\nkey_stash_file = {folder}/stash\n}}\n\
             [logging]\nkdc = STDERR\n"
        );
        realm.0.write("krb5.conf", settings);
        realm.start("kdb5_util", "create -s -P master").finish().succeeds();
        for (principal, name) in [("kafka/localhost", "kafka"), ("shop", "shop"), ("gone", "gone")] {
            realm.start("kadmin.local", &format!("addprinc -randkey {principal}")).finish().succeeds();
            realm.start("kadmin.local", &format!("ktadd -k {name}.keytab {principal}")).finish().succeeds();
        }
        realm.start("kadmin.local", &format!("modprinc -maxlife {TICKET_SECONDS}s shop")).finish().succeeds();
        realm.start("kadmin.local", "delprinc -force gone").finish().succeeds();
        realm
    }

    fn spawn(&self, mut command: Command) -> Running {
        let [settings, cache] = ["krb5.conf", "tickets"].map(|name| self.0.path(name));
        Running::spawn(command.envs([
            ("KRB5_CONFIG", &settings),
            ("KRB5_KDC_PROFILE", &settings),
            ("KRB5CCNAME", &cache),
        ]))
    }

    fn start(&self, program: &str, arguments: &str) -> Running {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        command.env("PATH", path).current_dir(self.0.path("")).args(arguments.split(' '));
        self.spawn(command)
    }

    fn broker(&self, port: u16) -> Broker {
        Broker::with_settings(|listeners| {
            vec![
                format!("listeners={listeners},SASL_PLAINTEXT://localhost:{port}"),
                "sasl.enabled.mechanisms=GSSAPI".into(),
                "sasl.kerberos.service.name=kafka".into(),
                format!(
                    "listener.name.sasl_plaintext.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule \
                     required useKeyTab=true storeKey=true isInitiator=false keyTab={:?} \
                     principal=\"kafka/localhost@MORTISE.TEST\";",
                    self.0.path("kafka.keytab")
                ),
                format!("-Djava.security.krb5.conf={}", self.0.path("krb5.conf").display()),
            ]
        })
    }
}

#[test]
fn a_keytab_logs_in_beyond_its_first_ticket_and_each_failure_is_explained() {
    let (realm, port) = (Realm::new(), free_port());
    let broker = realm.broker(port);
    let mut job = Job::counting(&broker, 1).with("cluster = true");
    let start_as = |job: &mut Job<'_>, principal: &str| {
        job.kafka = format!(
            "[kafka]\nbootstrap.servers = 'localhost:{port}'\n{SASL}\nsasl.mechanism = 'GSSAPI'\n\
             sasl.kerberos.principal = '{principal}'\nsasl.kerberos.keytab = {:?}\n\
             sasl.kerberos.min.time.before.relogin = 2000",
            realm.0.path(&format!("{principal}.keytab"))
        );
        job.save();
        realm.spawn(job.workspace.command("run job.toml --state state"))
    };
    let mut running = start_as(&mut job, "shop");
    running.says("Cannot contact any KDC");
    let _kdc = realm.start("krb5kdc", "-n");
    job.write("events", 0, [event("a", 1)]);
    job.await_rows("main", 1);

    // Every client must log in again, with a later ticket.
    let first_ticket_ends = now() + TICKET_SECONDS * 1000;
    broker.kill(0);
    eventually("the first ticket to expire", || (now() > first_ticket_ends).then_some(()));
    broker.revive(0);
    job.write("events", 0, [event("a", 2)]);
    job.await_rows("main", 2);
    running.terminate().succeeds();
    assert_eq!(counts(&job.rows("main")), ["a 1", "a 2"]);

    // The cache holds a good ticket of another principal.
    realm.start("kinit", "-k -t kafka.keytab kafka/localhost").finish().succeeds();
    start_as(&mut job, "gone").finish().fails_with(&["cannot log in", "not found in Kerberos database"]);
}

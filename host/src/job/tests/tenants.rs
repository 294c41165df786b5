use std::collections::BTreeMap;

use super::*;

const NAME: &str = "name = 'acme.job'\n";

fn access() -> TenantAccess {
    let redis = LookupConnection::Redis { url: "redis://cache".into(), prefix: "acme:".into() };
    TenantAccess {
        kafka: [("main".into(), [("bootstrap.servers".into(), "${KEPT}".into())].into())].into(),
        lookups: [("cache".into(), redis)].into(),
        schema_registries: [("schemas".into(), "http://registry".into())].into(),
        topic_prefixes: vec!["acme.".into()],
        ceilings: Ceilings { memory_bytes: 64 << 20, shards: 4, ..Ceilings::default() },
    }
}

#[test]
fn a_tenant_picks_from_what_the_operator_defined() {
    let text = format!(
        "{NAME}plugin.path = '/any'\n{TOPIC_INPUT}schema-registry = 'schemas'\n\
         [[lookup]]\nname = 'u'\nby = 'user'\nconnection = 'cache'\nprefix = 'user:'"
    );
    let plan = parse_as(Trust::Tenant(access()), &text).unwrap();
    assert_eq!((plan.shards, plan.memory_bytes, plan.plugin.unwrap().path), (4, 64 << 20, None));
    assert_eq!(plan.kafka.as_ref(), access().kafka.get("main"));
    assert_eq!(plan.inputs[0].schemas, Some(Schemas::Registry { url: "http://registry".into() }));
    let source =
        LookupSource::Redis { url: "redis://cache".into(), prefix: "acme:user:".into(), kind: RedisType::String };
    assert_eq!(plan.lookups[0].source, source);
}

#[test]
fn a_tenant_with_several_kafka_connections_must_pick_one() {
    let mut access = access();
    access.kafka.insert("other".into(), BTreeMap::new());
    assert_refused(Trust::Tenant(access.clone()), &format!("{NAME}{TOPIC_INPUT}"), "pick one");
    let plan = parse_as(Trust::Tenant(access), &format!("{NAME}kafka.connection = 'other'\n{TOPIC_INPUT}")).unwrap();
    assert_eq!(plan.kafka, Some(BTreeMap::new()));
}

#[test]
fn a_tenant_cannot_name_anything_of_the_hosts_or_of_anothers() {
    let lookup = "[[lookup]]\nname = 'u'\nby = 'user'\n";
    for (addition, words) in [
        ("[[input]]\nname = 'b'\nfile = 'b.jsonl'", "a file of the host"),
        ("[[input]]\nname = 'b'\nfile = '-'", "a file of the host"),
        ("[[table]]\nname = 'b'\nfile = 'b.jsonl'", "a file of the host"),
        ("[[output]]\nname = 'main'\nfile = '-'", "a file of the host"),
        ("schemas = { 1 = 'a.avsc' }", "files of the host"),
        ("schema-registry = 'http://registry'", "that the operator has defined"),
        ("[savepoints]\nlocation = 's3://bucket'", "a place to write to"),
        ("[kafka]\n'plugin.library.paths' = 'x'", "the operator's to set"),
        ("[kafka]\n'sasl.mechanism' = 'AWS_MSK_IAM'", "the operator's to set"),
        ("[kafka]\n'sasl.kerberos.kinit.cmd' = 'true'", "the operator's to set"),
        ("[kafka]\n'sasl.kerberos.keytab' = 'host.keytab'", "the operator's to set"),
        ("[kafka]\n'sasl.oauthbearer.token.endpoint.url' = 'http://issuer'", "the operator's to set"),
        ("[kafka]\nlend-host-identity = true", "the operator's to set"),
        ("[kafka]\nconnection = '${HOME}'", "that the operator has defined"),
        (&format!("{lookup}http = 'http://example/{{key}}'"), "the operator's to set"),
        (&format!("{lookup}connection = 'cache'\nheaders = {{ a = '${{HOME}}' }}"), "the operator's to set"),
        (&format!("{lookup}connection = 'cache'\ncache-size = '65MiB'"), "to 64MiB"),
        ("[[output]]\nname = 'main'\ntopic = 'rival.out'", "must start with `acme.`"),
        ("[[table]]\nname = 'b'\ntopic = 'rival.users'", "must start with `acme.`"),
        ("[[table]]\nname = 'b'\ntopic = 'acme.x.mortise-state'", "internal topics"),
        ("[[table]]\nname = 'b'\ntopic = '^acme.*'", "1 to 249 letters"),
        ("[limits]\nguest-memory = '257MiB'", "to 256MiB"),
    ] {
        assert_refused(Trust::Tenant(access()), &format!("{NAME}{TOPIC_INPUT}{addition} #!"), words);
    }
    assert_refused(Trust::Tenant(access()), &format!("name = 'acme' #!\n{TOPIC_INPUT}"), "must start with `acme.`");
    assert_refused(Trust::Tenant(access()), &format!("{NAME}shards = 5 #!\n{TOPIC_INPUT}"), "from 1 to 4");
}

#[test]
fn a_tenant_logs_in_as_the_host_only_if_the_operator_says_so() {
    let parse_with = |picked: &str, settings: &[(&str, &str)]| {
        let mut access = access();
        let all = [("security.protocol", "SASL_SSL")].iter().chain(settings);
        access.kafka.get_mut("main").unwrap().extend(all.map(|(name, value)| (name.to_string(), value.to_string())));
        parse_as(Trust::Tenant(access), &format!("{NAME}{picked}\n{TOPIC_INPUT}"))
    };
    let iam = ("sasl.mechanism", "AWS_MSK_IAM");
    for picked in ["", "kafka.connection = 'main'"] {
        for login in [iam, ("sasl.mechanisms", "GSSAPI"), ("sasl.kerberos.keytab", "a.keytab")] {
            let error = format!("{:#}", parse_with(picked, &[login]).unwrap_err());
            assert!(error.contains("the server's own") && error.contains("lend-host-identity = true"), "{error}");
            let lent = parse_with(picked, &[login, ("lend-host-identity", "true")]).unwrap();
            assert!(!lent.kafka.unwrap().contains_key("lend-host-identity"));
        }
        parse_with(picked, &[iam, ("sasl.aws.access.key.id", "own")]).unwrap();
    }
}

//! Who may ask for what.

use std::fs;

use serde_json::{Value, json};

use super::{MISBEHAVING, assert_echoed, send};
use crate::run::order_job;
use crate::support::{Running, Server, Session, Workspace, eventually, free_port};

/// Every method and path in the server's own OpenAPI document.
fn routes(session: &Session<'_>) -> Vec<(String, String)> {
    let document: Value = serde_json::from_str(&session.request("GET", "/api/v1/openapi.json", "").1).unwrap();
    let paths = document["paths"].as_object().unwrap().iter();
    let routes = paths
        .flat_map(|(path, item)| item.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())));
    routes.collect()
}

#[test]
fn every_route_refuses_no_token_a_read_only_token_and_another_tenants() {
    let server = Server::start("");
    let (admin, owner, rival) = (server.admin(), server.tenant("owner", ""), server.tenant("rival", ""));
    let tenant = &owner.tenant;
    let reader = server.session(tenant, &admin.run(&format!("token create eye --tenant {tenant} --read-only")).stdout);
    let job = owner.prepare("job", MISBEHAVING, "");
    let text = fs::read_to_string(server.workspace.path(&format!("{job}.toml"))).unwrap();
    let ask = |session: &Session<'_>, (method, route): &(String, String)| {
        let path = route.replace("{job}", &job).replace("{tenant}", tenant).replace("{name}", tenant);
        assert!(!path.contains('{'), "give this test a value for {route}");
        let (query, body) = match method.as_str() {
            "GET" if route.ends_with("/key") || route.ends_with("/trace") => ("?key=k0", String::new()),
            "GET" | "DELETE" => ("", String::new()),
            _ => ("", json!({ "job_file": { "text": text } }).to_string()),
        };
        session.request(method, &format!("{path}{query}"), &body)
    };
    let routes = routes(&admin);
    assert!(routes.len() >= 30, "{routes:?}");
    let while_missing: Vec<_> = routes.iter().map(|route| ask(&rival, route)).collect();

    owner.run(&format!("deploy {job}.toml")).succeeds();
    owner.run(&format!("deploy {job} --set tag=new --shadow")).succeeds();
    send(&job, 0..5, &json!({}));
    owner.await_status(&job, |status| status["keys"] == 5);
    for (route @ (method, path), while_missing) in routes.iter().zip(while_missing) {
        for token in ["", "mortise_unknown"] {
            assert_eq!(ask(&server.session("", token), route).0, 401, "{route:?}");
        }
        let is_the_operators =
            ["/api/v1/tenants/", "/api/v1/tokens", "/api/v1/audit"].iter().any(|start| path.starts_with(start));
        let (status, body) = ask(&reader, route);
        assert_eq!(status, if method != "GET" || is_the_operators { 403 } else { 200 }, "{route:?}: {body}");

        let (status, body) = ask(&rival, route);
        if path.contains("{job}") || method != "GET" {
            assert_eq!((status, &body), (while_missing.0, &while_missing.1), "{route:?}");
            let refusal = if is_the_operators {
                403
            } else if path.contains("{job}") {
                404
            } else {
                422
            };
            assert_eq!(status, refusal, "{route:?}: {body}");
        } else {
            assert_eq!(status, if is_the_operators { 403 } else { 200 }, "{route:?}: {body}");
            assert!(!body.contains(tenant), "{route:?}: {body}");
        }
    }
    assert_eq!(owner.json(&format!("history {job}"))["deployments"].as_array().unwrap().len(), 1);
    send(&job, 5..10, &json!({}));
    assert_echoed(&job, 10);

    let open = ["/healthz", "/readyz", "/metrics", "/api/v1/unknown"]
        .map(|path| server.session("", "").request("GET", path, "").0);
    assert_eq!(open, [200, 200, 401, 401]);
    let (status, body) = owner.request("POST", &format!("/api/v1/jobs/{job}/dead-letters/retry"), "{");
    assert_eq!(json!([status, serde_json::from_str::<Value>(&body).unwrap()["status"]]), json!([400, 400]));
    owner.run(&format!("savepoint {job} --to elsewhere")).fails_with(&["only the operator"]);
    owner.run(&format!("savepoint {job} --list --to .")).fails_with(&["only the operator"]);
}

#[test]
fn tokens_are_stored_hashed_and_stay_revoked_and_changes_are_audited() {
    let mut server = Server::start("");
    let Session { tenant, token, .. } = server.tenant("acme", "");
    let user = server.session(&tenant, &token);
    user.run("list").succeeds();
    user.run("token create mine --admin").fails_with(&["only the operator"]);
    server.admin().run("token revoke admin").fails_with(&["last admin token"]);
    server.admin().run(&format!("token revoke {tenant}")).succeeds();
    user.run("list").fails_with(&["revoked"]);
    server.restart();
    server.session(&tenant, &token).run("list").fails_with(&["revoked"]);

    let audit = server.admin().json("audit");
    let entries: Vec<_> =
        audit.as_array().unwrap().iter().map(|entry| json!([entry["by"], entry["request"], entry["status"]])).collect();
    let wanted = json!([
        ["admin", format!("PUT /api/v1/tenants/{tenant}"), 200],
        ["admin", "POST /api/v1/tokens", 200],
        [tenant, "POST /api/v1/tokens", 403],
        ["admin", "DELETE /api/v1/tokens/admin", 422],
        ["admin", format!("DELETE /api/v1/tokens/{tenant}"), 200],
    ]);
    assert_eq!(json!(entries), wanted);
    for file in ["data/registry.json", "data/audit.jsonl"] {
        let text = fs::read_to_string(server.workspace.path(file)).unwrap();
        assert!(!text.contains(&token) && !text.contains(&server.admin().token), "{text}");
    }

    let Session { tenant, token, .. } = server.tenant("leaving", "");
    server.admin().run(&format!("tenant delete {tenant}")).succeeds();
    server.admin().run(&format!("tenant set {tenant}")).succeeds();
    server.session(&tenant, &token).run("list").fails_with(&["revoked"]);
}

#[test]
fn no_two_tenants_can_come_to_share_a_topic() {
    let server = Server::start("");
    let (admin, acme) = (server.admin(), server.tenant("acme", ""));
    let (name, job) = (&acme.tenant, acme.deploy("job", MISBEHAVING, ""));
    for prefix in ["acme", &format!("{name}.x"), &format!("{name}_")] {
        admin.run(&format!("tenant set rival --prefix {prefix}")).fails_with(&["overlaps", name]);
    }
    admin.run("tenant set rival --prefix __consumer").fails_with(&["topic prefix"]);
    admin.run("tenant set rival --connections other").fails_with(&["no connection \"other\"", "main"]);
    admin.run(&format!("tenant set {name} --prefix moved.")).fails_with(&[&job, "takes away"]);
    admin.run(&format!("tenant delete {name}")).fails_with(&["still has jobs"]);

    let rival = server.tenant("rival", "");
    let theft = format!("name = '{}.job'\n[[input]]\nname = 'in'\ntopic = '{job}.main'\nkey = 'key'", rival.tenant);
    server.workspace.write("theft.toml", theft);
    rival.run("deploy theft.toml").fails_with(&["theft.toml:4", "must start with"]);
    rival.run("deploy theft.toml --from-savepoint file").fails_with(&["only the operator"]);
    server.workspace.write("own.toml", format!("name = '{name}'"));
    admin.run("deploy own.toml").fails_with(&["would overlap"]);
    assert_eq!(rival.json("list"), json!([]));
}

#[test]
fn a_token_expires_also_across_a_restart() {
    let mut server = Server::start_in(Workspace::new(), "");
    let create = |arguments: &str| server.admin().run(&format!("token create --admin {arguments}"));
    let [brief, lasting] =
        ["brief --expires-in 5s", "lasting --expires-in 1d"].map(|own| create(own).succeeds().stdout);
    create("past --expires-in=-1s").fails_with(&["expired already"]);
    server.restart();
    eventually("the token to expire", || {
        (server.session("", &brief).request("GET", "/api/v1/jobs", "").0 == 401).then_some(())
    });
    server.session("", &brief).run("list").fails_with(&["expired"]);
    let listed = server.session("", &lasting).run("token list").succeeds().stdout;
    let ends = listed.lines().skip(1).map(|line| (line.contains("never"), line.contains("(expired)")));
    assert_eq!(ends.collect::<Vec<_>>(), [(true, false), (false, true), (false, false)], "{listed}");

    // An admin token that has expired is no way back in.
    server.admin().run("token revoke lasting").succeeds();
    server.admin().run("token revoke admin").fails_with(&["last admin token"]);
}

#[test]
fn a_run_listens_with_tls_and_local_commands_still_find_it() {
    let (workspace, address) = (Workspace::with_certificate(), format!("127.0.0.1:{}", free_port()));
    workspace.write("job.toml", order_job("name = 'shop'").replace("orders.jsonl", "-"));
    workspace.write("payments.jsonl", "");
    workspace.write("token", "long-enough");
    let run = "run job.toml --token-file token --tls-cert cert.pem --tls-key key.pem";
    workspace.run(run).fails_with(&["--listen"]);
    let mut running = workspace.start(&format!("{run} --listen {address}"));
    running.says(&format!("listening on https://{address}"));
    let status = |server: &str| {
        let mut command = workspace.command(&format!("status shop --token-file token --server {server}"));
        Running::spawn(command.env("NO_PROXY", "127.0.0.1")).finish()
    };
    status(&format!("https://{address} --ca-file cert.pem")).succeeds();
    status(&format!("https://{address}")).fails_with(&["certificate verify failed"]);
    status(&format!("http://{address}")).fails_with(&["no answer"]);
    eventually("the run to be found", || (workspace.run("status job.toml").code == Some(0)).then_some(()));
    running.terminate().succeeds();
}

#[test]
fn https_needs_the_servers_certificate_to_be_trusted() {
    let workspace = Workspace::with_certificate();
    workspace.run("serve --data data --listen 127.0.0.1:0 --tls-cert key.pem --tls-key cert.pem").fails_with(&["PEM"]);
    let server = Server::start_in(workspace, "--tls-cert cert.pem --tls-key key.pem");
    let run = |arguments: &str| Running::spawn(server.admin().command(arguments).env("NO_PROXY", "127.0.0.1")).finish();
    assert_eq!(run("list --ca-file cert.pem --json").succeeds().stdout.trim(), "[]");
    run("list").fails_with(&["certificate verify failed"]);
    run(&format!("list --server {}", server.url.replace("https", "http"))).fails_with(&["no answer"]);
}

#[test]
fn routes_keep_the_tags_that_generated_clients_are_named_after() {
    let server = Server::start("");
    let document: Value = serde_json::from_str(&server.admin().request("GET", "/api/v1/openapi.json", "").1).unwrap();
    let routes = document["paths"].as_object().unwrap().values().flat_map(|item| item.as_object().unwrap().values());
    let tags = routes.flat_map(|route| route["tags"].as_array().unwrap()).filter_map(Value::as_str);
    let released = ["fleet", "jobs", "keys", "monitoring", "shadow", "state", "tenants", "versions"];
    assert_eq!(std::collections::BTreeSet::from_iter(tags), released.into());
}

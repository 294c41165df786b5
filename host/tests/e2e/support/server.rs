//! A `mortise serve`, and the people who use it.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{Broker, Finished, Running, Workspace, component, eventually, free_port, unique};

pub struct Server {
    /// Killed before its folder goes.
    pub process: Option<Running>,
    /// Holds the data folder `data`, and is where commands run.
    pub workspace: Workspace,
    pub url: String,
    flags: String,
}

/// Whoever holds one token.
pub struct Session<'a> {
    server: &'a Server,
    pub tenant: String,
    pub token: String,
}

impl Server {
    /// A server whose connection `main` leads to the shared broker.
    pub fn start(flags: &str) -> Self {
        let workspace = Workspace::new();
        workspace.write("data/connections.toml", Broker::shared().table().replace("[kafka]", "[kafka.main]"));
        Self::start_in(workspace, flags)
    }

    pub fn start_in(workspace: Workspace, flags: &str) -> Self {
        let (address, scheme) =
            (format!("127.0.0.1:{}", free_port()), if flags.contains("--tls") { "https" } else { "http" });
        let flags = format!("--data data --listen {address} {flags}");
        let mut server = Self { process: None, workspace, url: format!("{scheme}://{address}"), flags };
        server.restart();
        server
    }

    /// Ends the process as `kill -9` does, if it runs, and starts another.
    pub fn restart(&mut self) {
        self.process = None;
        self.process.insert(self.workspace.start(&format!("serve {}", self.flags))).says("listening on");
    }

    pub fn session(&self, tenant: &str, token: &str) -> Session<'_> {
        Session { server: self, tenant: tenant.to_owned(), token: token.trim().to_owned() }
    }

    pub fn admin(&self) -> Session<'_> {
        self.session("", &fs::read_to_string(self.workspace.path("data/admin-token")).unwrap())
    }

    /// A new tenant with the connection `main`, and its deploying token, which has the tenant's name.
    pub fn tenant(&self, stem: &str, quotas: &str) -> Session<'_> {
        let name = unique(stem);
        self.admin().run(&format!("tenant set {name} --connections main {quotas}")).succeeds();
        self.session(&name, &self.admin().run(&format!("token create {name} --tenant {name}")).succeeds().stdout)
    }
}

impl Session<'_> {
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.server.workspace.command(arguments);
        command.env("MORTISE_SERVER", &self.server.url).env("MORTISE_TOKEN", &self.token);
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Finished {
        Running::spawn(&mut self.command(arguments)).finish()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).succeeds().stdout).unwrap()
    }

    /// The status and the body of one request. An empty token is left out.
    pub fn request(&self, method: &str, path: &str, body: &str) -> (u16, String) {
        let client = reqwest::blocking::Client::builder().no_proxy().timeout(super::PATIENCE).build().unwrap();
        let mut request = client.request(method.parse().unwrap(), format!("{}{path}", self.server.url));
        if !self.token.is_empty() {
            request = request.bearer_auth(&self.token);
        }
        let response = request.header("content-type", "application/json").body(body.to_owned()).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    /// The job's status, once it is as wanted.
    #[track_caller]
    pub fn await_status(&self, job: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("a change in the status of {job}"), || {
            let status = self.json(&format!("status {job}"))["status"].take();
            assert!(wanted(&status) || status["phase"] != "failed", "{status}");
            wanted(&status).then_some(status)
        })
    }

    /// Writes `JOB.toml` and makes the topic `JOB.in`, whose records have the fields `key` and `ts`.
    /// `options` go above the file's tables. Gives the job's name.
    pub fn prepare(&self, stem: &str, project: &str, options: &str) -> String {
        let (job, plugin) = (format!("{}.{stem}", self.tenant), component(project));
        Broker::shared().create_topic(&format!("{job}.in"), 1, &[]);
        let input = format!("[[input]]\nname = 'in'\ntopic = '{job}.in'\nkey = 'key'\ntimestamp = 'ts'");
        let text = format!("name = '{job}'\nshards = 2\nplugin.path = '{plugin}'\n{options}\n{input}\n");
        self.server.workspace.write(&format!("{job}.toml"), text);
        job
    }

    #[track_caller]
    pub fn deploy(&self, stem: &str, project: &str, options: &str) -> String {
        let job = self.prepare(stem, project, options);
        self.run(&format!("deploy {job}.toml")).succeeds();
        job
    }
}

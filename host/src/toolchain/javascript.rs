//! TypeScript and JavaScript plugins: esbuild makes one file, which `build.js` puts into QuickJS or StarlingMonkey.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::project::{has_extension, read_file, read_text, write_file};
use super::tool::{self, PinnedTools};
use super::{Project, ToolReport, Toolchain, embedded};

const BUILD_TOOLS: &str = "guest-sdk/typescript/build-tools";

const COMPONENTIZE: PinnedTools = PinnedTools {
    language: "JavaScript",
    name: "componentize-js",
    pins: "guest-sdk/typescript/build-tools/package-lock.json",
};

/// A project with one of these has its packages installed by another tool, which npm would undo.
const OTHER_LOCK_FILES: [&str; 3] = ["pnpm-lock.yaml", "yarn.lock", "bun.lock"];

const OUT: &str = "javascript";

pub(super) struct JavaScript;

impl Toolchain for JavaScript {
    fn sdk(&self) -> &'static str {
        "typescript"
    }

    fn markers(&self) -> &'static [&'static str] {
        &["plugin.ts", "plugin.js"]
    }

    fn is_source(&self, file: &Path) -> bool {
        let settings = ["package.json", "package-lock.json", "tsconfig.json"];
        has_extension(file, &["ts", "mts", "cts", "js", "mjs", "cjs"]) || settings.iter().any(|name| file == *name)
    }

    fn compile(&self, project: &Project) -> Result<Vec<u8>> {
        let is_present = |name: &&&str| project.folder().join(name).exists();
        let [entry] = self.markers().iter().filter(is_present).collect::<Vec<_>>()[..] else {
            bail!("it has both plugin.ts and plugin.js: remove the one that is not the source");
        };
        node_report().require()?;
        npm_report().require()?;
        let tools = COMPONENTIZE.ensure(|folder| {
            embedded::extract(BUILD_TOOLS, folder)?;
            tool::run(npm("ci", folder).arg("--ignore-scripts")).map(drop)
        })?;
        // The scripts can change while the pins stay.
        embedded::extract(BUILD_TOOLS, &tools)?;
        install_packages(project.folder())?;

        let out = project.work().join(OUT);
        let mut node = Command::new("node");
        node.current_dir(project.folder()).arg(tools.join("build.js")).arg(entry);
        tool::run(node.args([&project.sdk(self), &project.wit(), &out]))?;

        let read: Vec<PathBuf> = serde_json::from_slice(&read_file(&out.join("files-read.json"))?)?;
        project.note_files_read(read)?;
        let component = out.join("component.wasm");
        let bytes = read_file(&component)?;
        fs::remove_file(component)?;
        Ok(bytes)
    }

    fn snapshot_files(&self, project: &Project) -> Result<Option<Vec<PathBuf>>> {
        Ok(Some(vec![project.work().join(OUT).join("mortise-bundle.js")]))
    }

    fn adopt(&self, project: &Project, name: &str) -> Result<()> {
        let path = project.folder().join("package.json");
        let mut package = read_package(&path)?;
        package["name"] = name.into();
        write_file(&path, format!("{package:#}\n").as_bytes())
    }

    fn tools(&self) -> Vec<ToolReport> {
        vec![node_report(), npm_report(), COMPONENTIZE.report()]
    }
}

const INSTALL_NODE: &str = "`brew install node`, `nvm install --lts`, or from https://nodejs.org";

fn node_report() -> ToolReport {
    let is_recent = |version: &String| {
        let major = version.trim_start_matches('v').split('.').next();
        major.and_then(|major| major.parse::<u32>().ok()) >= Some(20)
    };
    let version = tool::first_line(Command::new("node").arg("--version")).filter(is_recent);
    ToolReport::new("JavaScript", "node (20+)", version, INSTALL_NODE)
}

fn npm_report() -> ToolReport {
    let version = tool::first_line(Command::new("npm").arg("--version"));
    ToolReport::new("JavaScript", "npm", version, INSTALL_NODE)
}

fn npm(verb: &str, folder: &Path) -> Command {
    let mut npm = Command::new("npm");
    npm.current_dir(folder).args([verb, "--no-audit", "--no-fund", "--loglevel=error"]);
    npm
}

fn read_package(path: &Path) -> Result<Value> {
    serde_json::from_str(&read_text(path)?).context("cannot read package.json")
}

fn install_packages(folder: &Path) -> Result<()> {
    let path = folder.join("package.json");
    if !path.exists() || OTHER_LOCK_FILES.iter().any(|name| folder.join(name).exists()) {
        return Ok(());
    }
    if read_package(&path)?["dependencies"].as_object().is_some_and(|listed| !listed.is_empty()) {
        tool::run(&mut npm("install", folder))?;
    }
    Ok(())
}

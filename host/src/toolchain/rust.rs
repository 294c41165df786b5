//! Rust plugins: cargo for `wasm32-unknown-unknown`, then `wit-component`.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::project::{WORK_FOLDER, has_extension, read_file, read_text, write_file};
use super::stamp::digest;
use super::{Project, ToolReport, Toolchain, cache_folder, component, embedded, tool};

const TARGET: &str = "wasm32-unknown-unknown";

/// Given as configuration, so that it adds to the flags in a project's own `.cargo/config.toml`.
const SIMD: &str = r#"target.wasm32-unknown-unknown.rustflags=["-Ctarget-feature=+simd128"]"#;

/// Settings meant for native builds. They would override those for the guest, or have the
/// dependencies that all projects share compiled again.
const HOST_SETTINGS: [&str; 6] = [
    "RUSTFLAGS",
    "RUSTC_BOOTSTRAP",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_BUILD_RUSTFLAGS",
    "CARGO_BUILD_TARGET",
    "CARGO_BUILD_BUILD_DIR",
];

const RUSTC_WRAPPER: &[u8] = include_bytes!("rustc-anywhere");

pub(super) struct Rust;

impl Toolchain for Rust {
    fn sdk(&self) -> &'static str {
        "rust"
    }

    fn markers(&self) -> &'static [&'static str] {
        &["Cargo.toml"]
    }

    fn is_source(&self, file: &Path) -> bool {
        has_extension(file, &["rs"]) || file.ends_with("Cargo.toml") || file.ends_with("Cargo.lock")
    }

    fn compile(&self, project: &Project) -> Result<Vec<u8>> {
        let installation = Installation::find(project.folder());
        report(installation.as_ref()).require()?;
        let cargo = installation.context("no Rust installation")?;
        let metadata = cargo.metadata()?;

        // Projects share compiled dependencies, and may share the name of the module too.
        let _lock = tool::lock(&target_folder())?;
        cargo.forget_other_projects(&metadata)?;
        let module = cargo.build()?;

        let mut read = files_in_dep_info(&read_text(&module.with_extension("d"))?);
        read.retain(|file| !file.starts_with(target_folder()));
        read.extend(metadata.local_packages().map(|package| package.manifest_path.clone()));
        project.note_files_read(read)?;
        component::encode(&read_file(&module)?)
    }

    fn adopt(&self, project: &Project, name: &str) -> Result<()> {
        let sdk = project.sdk(self);
        let sdk = project.relative(&sdk).to_string_lossy();
        let mut old_name = String::new();
        project.edit_toml("Cargo.toml", |manifest| {
            old_name = manifest["package"]["name"].as_str().unwrap_or_default().to_owned();
            manifest["package"]["name"] = toml_edit::value(name);
            for table in ["dependencies", "dev-dependencies"] {
                if manifest.get(table).is_some_and(|table| table.get("mortise-sdk").is_some()) {
                    manifest[table]["mortise-sdk"]["path"] = toml_edit::value(&*sdk);
                }
            }
            // A workspace of its own lets the project build inside another one.
            let excluded = toml_edit::Array::from_iter([WORK_FOLDER]);
            manifest["workspace"].or_insert(toml_edit::table())["exclude"] = toml_edit::value(excluded);
        })?;
        project.edit_toml("Cargo.lock", |lock| {
            let packages = lock["package"].as_array_of_tables_mut().into_iter().flat_map(|all| all.iter_mut());
            for package in packages.filter(|package| package["name"].as_str() == Some(&old_name)) {
                package["name"] = toml_edit::value(name);
            }
        })?;
        write_file(&project.folder().join("rustfmt.toml"), embedded::file("guest-sdk/rust/rustfmt.toml"))
    }

    fn tools(&self) -> Vec<ToolReport> {
        vec![report(Installation::find(Path::new(".")).as_ref())]
    }
}

fn report(installation: Option<&Installation>) -> ToolReport {
    let version = installation.and_then(|found| tool::first_line(found.command("cargo").arg("-V")));
    let install = format!("`rustup target add {TARGET}` (rustup is at https://rustup.rs)");
    ToolReport::new("Rust", "cargo with a Wasm target", version, &install)
}

/// Named after the wrapper, since cargo does not notice when that changes.
fn target_folder() -> PathBuf {
    cache_folder().join(format!("guest-target-{}", &digest(RUSTC_WRAPPER)[..8]))
}

fn write_wrapper() -> Result<PathBuf> {
    let wrapper = target_folder().join("rustc-anywhere");
    write_file(&wrapper, RUSTC_WRAPPER)?;
    fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755))?;
    Ok(wrapper)
}

/// A Rust installation that has the Wasm target, as used from one folder.
struct Installation {
    /// The `PATH` on which it comes first.
    path: OsString,
    folder: PathBuf,
}

impl Installation {
    /// The user's own if it will do, else the one in the cache folder.
    fn find(folder: &Path) -> Option<Self> {
        let own = env::var_os("PATH").unwrap_or_default();
        let cached = [cache_folder().join("rust/bin")].into_iter().chain(env::split_paths(&own));
        let cached = env::join_paths(cached).ok();
        let paths = [Some(own), cached].into_iter().flatten();
        paths.map(|path| Self { path, folder: folder.to_owned() }).find(Self::has_target)
    }

    fn has_target(&self) -> bool {
        let mut rustc = self.command("rustc");
        rustc.args(["--print", "target-libdir", "--target", TARGET]);
        tool::first_line(&mut rustc).is_some_and(|folder| Path::new(&folder).is_dir())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("PATH", &self.path);
        command.env("CARGO_TARGET_DIR", target_folder());
        for name in HOST_SETTINGS {
            command.env_remove(name);
        }
        command
    }

    fn metadata(&self) -> Result<Metadata> {
        let arguments = ["metadata", "--format-version=1", "--filter-platform", TARGET];
        Ok(serde_json::from_str(&tool::run(self.command("cargo").args(arguments))?)?)
    }

    /// Cargo knows a package inside a workspace by its name and relative path, and judges it by file
    /// times. It would take another project's build of the same name for this one's.
    fn forget_other_projects(&self, metadata: &Metadata) -> Result<()> {
        let owner_file = target_folder().join("last-workspace");
        let owner = metadata.workspace_root.as_os_str().as_encoded_bytes();
        if read_file(&owner_file).is_ok_and(|last| last == owner) {
            return Ok(());
        }
        let mut clean = self.command("cargo");
        clean.args(["clean", "--quiet", "--release", "--target", TARGET]);
        for package in metadata.local_packages() {
            if package.manifest_path.starts_with(&metadata.workspace_root) {
                clean.args(["--package", &package.name]);
            }
        }
        tool::run(&mut clean)?;
        write_file(&owner_file, owner)
    }

    /// Returns the path of the core module.
    fn build(&self) -> Result<PathBuf> {
        let mut cargo = self
            .command("cargo")
            .args(["build", "--lib", "--release", "--message-format=json"])
            .args(["--target", TARGET, "--config", SIMD])
            .env("RUSTC_WRAPPER", write_wrapper()?)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run cargo")?;
        let stderr = BufReader::new(cargo.stderr.take().context("cargo has no standard error")?);
        let progress = std::thread::spawn(move || {
            let lines = stderr.lines().map_while(Result::ok);
            lines.inspect(|line| eprintln!("{line}")).collect::<Vec<_>>().join("\n")
        });
        let output = cargo.wait_with_output()?;
        let progress = progress.join().unwrap_or_default();

        let (mut module, mut errors) = (None, String::new());
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            let event: Event = serde_json::from_str(line).unwrap_or_default();
            match event.message {
                Some(message) if message.level == "error" => errors += &message.rendered,
                Some(message) => eprint!("{}", message.rendered),
                None => {}
            }
            module = event.filenames.into_iter().find(|file| has_extension(file, &["wasm"])).or(module);
        }
        if !output.status.success() {
            bail!("cargo failed:\n{}", if errors.is_empty() { &progress } else { errors.trim_end() });
        }
        module.context(r#"cargo made no Wasm module: put crate-type = ["cdylib"] under [lib] in Cargo.toml"#)
    }
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    workspace_root: PathBuf,
}

impl Metadata {
    fn local_packages(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.source.is_none())
    }
}

#[derive(Deserialize)]
struct Package {
    name: String,
    source: Option<String>,
    manifest_path: PathBuf,
}

/// A line of cargo's JSON output.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    message: Option<Diagnostic>,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Diagnostic {
    level: String,
    rendered: String,
}

/// Reads a Makefile rule, `target: file file`, in which a backslash protects a space.
pub(super) fn files_in_dep_info(rule: &str) -> Vec<PathBuf> {
    let rule = rule.replace("\\ ", "\0");
    rule.split_whitespace().skip(1).map(|file| file.replace('\0', " ").into()).collect()
}

//! Go plugins: the standard toolchain's `wasip1` target, with wit-bindgen's bindings.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::project::{has_extension, read_file, read_text, write_file};
use super::{Project, ToolReport, Toolchain, embedded, tool, wasip1};

/// The x of the oldest Go 1.x that builds the SDK.
const OLDEST_RELEASE: u32 = 26;

/// The SDK's module, and the folder in it that holds the bindings.
const MODULE: &str = "mortise";
const BINDINGS: &str = "internal/bindings";

/// The SDK's program that speeds up the jumps in a compiled module.
const JUMPS: &str = "internal/jumps";

/// For `go list`: the files of every package that is edited locally, embedded ones included.
const LOCAL_FILES: &str = "{{if and .Module (or .Module.Main .Module.Replace)}}\
    {{range .GoFiles}}{{$.Dir}}/{{.}}\n{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{.}}\n{{end}}{{end}}";

pub(super) struct Go;

impl Toolchain for Go {
    fn sdk(&self) -> &'static str {
        "go"
    }

    fn markers(&self) -> &'static [&'static str] {
        &["go.mod"]
    }

    fn is_source(&self, file: &Path) -> bool {
        has_extension(file, &["go"]) || file.ends_with("go.mod") || file.ends_with("go.sum")
    }

    fn compile(&self, project: &Project) -> Result<Vec<u8>> {
        report(go(project)).require()?;
        let sdk = project.sdk(self);
        let sdk = project.relative(&sdk).to_string_lossy();
        ensure!(
            read_text(&project.folder().join("go.mod"))?.contains(&*sdk),
            "go.mod does not point at the SDK. \
             Run: go mod edit -require {MODULE}@v0.0.0 -replace {MODULE}=./{sdk}"
        );
        write_bindings(project)?;

        let module = project.work().join("module.wasm");
        // With -trimpath the SDK can tell the project's own files in a stack trace.
        let build = ["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false"];
        tool::run(go(project).args(build).arg("-o").arg(&module))?;
        rewrite_jumps(project, &module)?;

        let read = tool::run(go(project).args(["list", "-deps", "-f", LOCAL_FILES]))?;
        project.note_files_read(read.lines().map(PathBuf::from))?;
        let mut module = read_file(&module)?;
        wasip1::embed_world(project, &mut module)?;
        wasip1::component(&module)
    }

    /// The module keeps the template's name, as one such as `time` would hide a standard package.
    fn adopt(&self, project: &Project, _name: &str) -> Result<()> {
        // An editor and `go get` need them before the first build.
        write_bindings(project)
    }

    fn tools(&self) -> Vec<ToolReport> {
        vec![report(Command::new("go"))]
    }
}

fn go(project: &Project) -> Command {
    let mut command = Command::new("go");
    command.current_dir(project.folder()).envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    command
}

/// Runs in the project's folder, whose go.mod chooses the release of Go.
fn rewrite_jumps(project: &Project, module: &Path) -> Result<()> {
    let folder = project.sdk(&Go).join(JUMPS);
    let mut command = go(project);
    let host = tool::run(go(project).args(["env", "GOHOSTOS", "GOHOSTARCH"]))?;
    command.envs(["GOOS", "GOARCH"].into_iter().zip(host.lines())).arg("run");
    // By file, since a project's vendor folder would not have the package.
    for (name, _) in embedded::files(&format!("guest-sdk/go/{JUMPS}")) {
        if !name.ends_with("_test.go") {
            command.arg(folder.join(name));
        }
    }
    tool::run(command.arg(module)).map(drop)
}

fn report(mut go: Command) -> ToolReport {
    let version = tool::first_line(go.args(["env", "GOVERSION"]));
    ToolReport::new(
        "Go",
        "go 1.26 or later",
        version.filter(|version| release(version) >= Some(OLDEST_RELEASE)),
        "https://go.dev/doc/install, or `brew install go`",
    )
}

/// The 26 of `go1.26.8` or `go1.26rc1`.
fn release(version: &str) -> Option<u32> {
    let (_, rest) = version.split_once("go1.")?;
    rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

fn write_bindings(project: &Project) -> Result<()> {
    let options = wit_bindgen_go::Opts {
        format: wit_bindgen_go::Format::False,
        pkg_name: Some(format!("{MODULE}/{BINDINGS}")),
        ..Default::default()
    };
    let folder = project.sdk(&Go).join(BINDINGS);
    for (name, content) in wasip1::bindings(project, options.build())?.iter() {
        // The SDK writes its own exports, and stands in for the support module, which is on the network.
        if !name.starts_with("wit_exports") {
            let source = str::from_utf8(content)?.replace("go.bytecodealliance.org/pkg", &format!("{MODULE}/internal"));
            write_file(&folder.join(name), source.as_bytes())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::release;

    #[test]
    fn reads_the_release_of_every_form_of_version() {
        assert_eq!(release("go1.26.8"), Some(26));
        assert_eq!(release("go1.27rc1"), Some(27));
        assert_eq!(release("devel go1.28-0a1b2c"), Some(28));
        assert_eq!(release(""), None);
    }
}

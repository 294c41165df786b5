//! Go plugins: the standard toolchain's `wasip1` target, with wit-bindgen's bindings.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::project::{has_extension, read_file, read_text, write_file};
use super::{Project, ToolReport, Toolchain, tool, wasip1};

/// The x of the oldest Go 1.x that builds the SDK.
const OLDEST_RELEASE: u32 = 26;

/// The SDK's module, and the folder in it that holds the bindings.
const MODULE: &str = "mortise";
const BINDINGS: &str = "internal/bindings";

const EXPORTED_INTERFACES: [&str; 5] = ["lifecycle", "processor", "merger", "migrator", "revisitor"];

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
        let source = with_imports_from_sdk(str::from_utf8(content)?);
        write_file(&folder.join(name), source.as_bytes())?;
    }
    Ok(())
}

/// The bindings expect a support module from the network and a package for each exported interface.
/// The SDK has its own of both.
fn with_imports_from_sdk(source: &str) -> String {
    let mut source = source.replace("go.bytecodealliance.org/pkg", &format!("{MODULE}/internal"));
    for interface in EXPORTED_INTERFACES {
        let package = format!("export_mortise_plugin_{interface}");
        source = source.replace(
            &format!(r#""{MODULE}/{BINDINGS}/{package}""#),
            &format!(r#"{package} "{MODULE}/internal/hooks""#),
        );
    }
    source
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

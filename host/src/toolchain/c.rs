//! C plugins: clang and wasi-libc, with wit-bindgen's bindings.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::project::{has_extension, read_file, read_text, write_file};
use super::rust::files_in_dep_info;
use super::{Project, ToolReport, Toolchain, embedded, tool, wasip1};

/// A project's own flags, one a line. Editors and clang-tidy read the same file.
const FLAGS_FILE: &str = "compile_flags.txt";

/// Line tables let the host name the file and line of a trap.
const COMPILE_FLAGS: [&str; 2] = ["-O2", "-gline-tables-only"];

/// With the stack below the data, an overflow traps rather than corrupting globals.
const LINK_FLAGS: [&str; 2] = ["-mexec-model=reactor", "-Wl,--stack-first,-z,stack-size=1048576"];

const INSTALL: &str = "`sudo apt install clang lld wasi-libc libclang-rt-dev-wasm32`, \
    or unpack https://github.com/WebAssembly/wasi-sdk and set WASI_SDK_PATH";

pub(super) struct C;

impl Toolchain for C {
    fn sdk(&self) -> &'static str {
        "c"
    }

    fn markers(&self) -> &'static [&'static str] {
        &[FLAGS_FILE]
    }

    fn is_source(&self, file: &Path) -> bool {
        has_extension(file, &["c", "h", "o", "a", "wit"]) || file == Path::new(FLAGS_FILE)
    }

    fn compile(&self, project: &Project) -> Result<Vec<u8>> {
        self.tools().into_iter().try_for_each(ToolReport::require)?;
        let sources = own_files(project, &["c"])?;
        ensure!(!sources.is_empty(), "it has no .c file");
        let flags = read_text(&project.folder().join(FLAGS_FILE))?;
        let compiler = || {
            let mut command = clang();
            command.current_dir(project.folder()).args(COMPILE_FLAGS);
            command.arg("-I").arg(project.relative(&project.sdk(self)).join("include"));
            command.args(flags.lines().map(str::trim).filter(|flag| !flag.is_empty()));
            command.args(&sources);
            command
        };

        let module = project.work().join("module.wasm");
        tool::run(
            compiler()
                .args(LINK_FLAGS)
                .arg("-fdebug-compilation-dir=.")
                .args(compile_sdk(project)?)
                .args(own_files(project, &["o", "a"])?)
                .arg("-o")
                .arg(&module),
        )?;

        let rules = tool::run(compiler().args(["-MM", "-w", "-Qunused-arguments"]))?;
        project.note_files_read(files_in_dep_info(&rules))?;
        let mut module = read_file(&module)?;
        for wit in own_files(project, &["wit"])? {
            wasip1::embed_imports(&project.folder().join(wit), &mut module)?;
        }
        wasip1::component(&module)
    }

    fn adopt(&self, _project: &Project, _name: &str) -> Result<()> {
        Ok(())
    }

    fn tools(&self) -> Vec<ToolReport> {
        let version = tool::first_line(clang().arg("--version"));
        let linker = tool::first_line(clang().args(["-nostdlib", "-Wl,--version"]));
        // For a file that it cannot find, clang prints a path all the same.
        let library = |question| {
            tool::first_line(clang().arg(question))
                .filter(|path| Path::new(path).is_absolute() && Path::new(path).is_file())
        };
        [
            ("clang", version),
            ("wasm-ld", linker),
            ("wasi-libc", library("-print-file-name=crt1-reactor.o")),
            ("clang's Wasm runtime", library("-print-libgcc-file-name")),
        ]
        .map(|(tool, found)| ToolReport::new("C", tool, found, INSTALL))
        .into()
    }
}

fn clang() -> Command {
    let wasi_sdk = env::var_os("WASI_SDK_PATH").filter(|folder| !folder.is_empty());
    let mut command = Command::new(wasi_sdk.as_ref().map_or("clang".into(), |sdk| Path::new(sdk).join("bin/clang")));
    command.arg("--target=wasm32-wasi");
    // Line tables would hold the folder that it was unpacked in.
    command.args(wasi_sdk.map(|sdk| format!("-fdebug-prefix-map={}=wasi-sdk", sdk.display())));
    command
}

/// Relative paths, since they appear in failure messages.
fn own_files(project: &Project, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = project.sources(&C)?;
    files.retain(|file| file.starts_with(project.folder()) && has_extension(file, extensions));
    let relative = files.iter().map(|file| project.relative(file));
    // clang would take such a name for an option.
    let protect = |file: &Path| match file.to_string_lossy().starts_with(['-', '@']) {
        true => Path::new(".").join(file),
        false => file.to_owned(),
    };
    Ok(relative.map(protect).collect())
}

/// Whether the project names a generated import or an interface of the contract, in source or as a symbol.
fn calls_imports_itself(project: &Project) -> Result<bool> {
    for file in own_files(project, &["c", "h", "o", "a"])? {
        let content = read_file(&project.folder().join(file))?;
        let text = String::from_utf8_lossy(&content);
        if text.contains("mortise_plugin_") || text.contains("mortise:plugin") {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Compiles the SDK and its bindings, apart from the project's flags, and returns the objects.
fn compile_sdk(project: &Project) -> Result<Vec<PathBuf>> {
    let folder = project.sdk(&C).join("src");
    // The SDK includes `plugin.h` and uses its `plugin_` types, whichever world it targets.
    let options = wit_bindgen_c::Opts { rename_world: Some("plugin".to_owned()), ..Default::default() };
    let bindings = wasip1::bindings(project, options.build())?;
    for (name, content) in bindings.iter() {
        write_file(&folder.join(name), content)?;
    }
    let sdk = embedded::files("guest-sdk/c/src").map(|(name, _)| name);
    let names = sdk.chain(bindings.iter().map(|(name, _)| name));
    let mut files: Vec<_> = names.map(Path::new).collect();
    files.retain(|file| has_extension(file, &["c", "o"]));

    // No line tables, so that a trap is placed in the project's code.
    let mut command = clang();
    command.current_dir(&folder).args(["-O2", "-I../include", "-c"]);
    if calls_imports_itself(project)? {
        command.arg("-DMORTISE_DIRECT_IMPORTS=1");
    }
    tool::run(command.args(files.iter().filter(|file| has_extension(file, &["c"]))))?;
    Ok(files.iter().map(|file| folder.join(file).with_extension("o")).collect())
}

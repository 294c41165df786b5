//! Python plugins: componentize-py runs the plugin's imports and keeps the interpreter's memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};

use super::project::{every_file, has_extension, read_file, read_text, write_file};
use super::tool::{self, PinnedTools};
use super::{Project, ToolReport, Toolchain};

const COMPONENTIZE: PinnedTools =
    PinnedTools { language: "Python", name: "componentize-py", pins: "guest-sdk/python/build-tools.txt" };

const PACKAGES: &str = "lib/site-packages";

pub(super) struct Python;

impl Toolchain for Python {
    fn sdk(&self) -> &'static str {
        "python"
    }

    fn markers(&self) -> &'static [&'static str] {
        &["plugin.py"]
    }

    fn is_source(&self, file: &Path) -> bool {
        has_extension(file, &["py"]) || file == "pyproject.toml" || is_requirements(file)
    }

    fn compile(&self, project: &Project) -> Result<Vec<u8>> {
        interpreter_report().require()?;
        let sdk = project.sdk(self);
        let tools = COMPONENTIZE
            .ensure(|folder| tool::run(pip_install(folder).arg("-r").arg(sdk.join("build-tools.txt"))).map(drop))?;
        let work = project.work().join("python");
        let packages = work.join(PACKAGES);
        install_packages(project, &packages)?;

        // The SDK's loader writes the first two.
        let [failure, files_read, component] = ["failure", "files-read", "component.wasm"].map(|name| work.join(name));
        write_file(&failure, b"")?;
        let mut componentize = python();
        componentize.env("PYTHONPATH", tools).current_dir(&work);
        // Gives the plugin its own packages, in place of those that this machine happens to have.
        componentize.env("VIRTUAL_ENV", &work);
        componentize.args(["-c", "import componentize_py; componentize_py.script()", "--quiet"]);
        componentize.args(["--world=packed-text-plugin", "--world-module=_mortise_wit", "--wit-path"]);
        componentize.arg(project.wit()).args(["componentize", "_mortise_main"]);
        // The SDK knows these folders by their position. The packages come third.
        for folder in [project.folder(), &sdk] {
            componentize.arg("--python-path").arg(folder);
        }
        tool::run(componentize.arg("--output").arg(&component)).map_err(|error| explain(&failure).unwrap_or(error))?;

        project.note_files_read(read_text(&files_read)?.lines().map(PathBuf::from))?;
        let bytes = read_file(&component)?;
        fs::remove_file(component)?;
        Ok(bytes)
    }

    fn snapshot_files(&self, project: &Project) -> Result<Option<Vec<PathBuf>>> {
        let packages = project.work().join("python").join(PACKAGES);
        let mut files = every_file(&packages)?;
        // pip writes its own notes and the path of this machine's Python into these.
        let is_pips = |file: &Path| {
            file.starts_with(packages.join("bin"))
                || file.parent().is_some_and(|folder| has_extension(folder, &["dist-info"]))
                    && !file.ends_with("METADATA")
        };
        files.retain(|file| !is_pips(file));
        Ok(Some([project.sources(self)?, files].concat()))
    }

    fn adopt(&self, project: &Project, name: &str) -> Result<()> {
        project.edit_toml("pyproject.toml", |file| file["project"]["name"] = toml_edit::value(name))
    }

    fn tools(&self) -> Vec<ToolReport> {
        vec![interpreter_report(), COMPONENTIZE.report()]
    }
}

/// That of the environment which the wheel was installed in, since the path may have none.
fn python() -> Command {
    let own = env::current_exe().ok().filter(|binary| binary.with_file_name("../pyvenv.cfg").exists());
    Command::new(own.map_or("python3".into(), |binary| binary.with_file_name("python3")))
}

fn interpreter_report() -> ToolReport {
    let script = "import pip, sys; assert sys.version_info >= (3, 9); print(sys.version.split()[0])";
    let version = tool::first_line(python().args(["-c", script]));
    let install = "`apt install python3-pip` or `brew install python`";
    ToolReport::new("Python", "python3 (3.9+) with pip", version, install)
}

/// The plugin's own exception, if that is what stopped the build.
fn explain(failure: &Path) -> Option<anyhow::Error> {
    let text = read_text(failure).ok().filter(|text| !text.is_empty())?;
    let is_import = text.starts_with("ModuleNotFoundError") || text.starts_with("ImportError");
    let hint = "\nList packages in pyproject.toml or requirements.txt. They must be pure Python: \
                compiled extensions do not run in a plugin.";
    Some(anyhow!("{text}{}", if is_import { hint } else { "" }))
}

fn pip_install(target: &Path) -> Command {
    let mut pip = python();
    pip.args(["-m", "pip", "install", "--quiet", "--no-compile", "--no-input", "--no-user"]);
    pip.env("PIP_DISABLE_PIP_VERSION_CHECK", "1").env("PIP_ROOT_USER_ACTION", "ignore");
    pip.arg("--target").arg(target);
    pip
}

fn is_requirements(file: &Path) -> bool {
    has_extension(file, &["txt"]) && file.to_string_lossy().starts_with("requirements")
}

/// Installs what `requirements.txt` and `pyproject.toml` ask for, when that has changed.
fn install_packages(project: &Project, packages: &Path) -> Result<()> {
    let mut arguments = declared_dependencies(&project.folder().join("pyproject.toml"))?;
    if project.folder().join("requirements.txt").exists() {
        arguments.push("--requirement=requirements.txt".to_owned());
    }
    let mut recipe = arguments.join("\n").into_bytes();
    for file in project.sources(&Python)? {
        if is_requirements(project.relative(&file)) {
            recipe.extend(read_file(&file)?);
        }
    }
    tool::install_once(packages, &recipe, || {
        if !arguments.is_empty() {
            eprintln!("Installing the plugin's Python packages");
            tool::run(pip_install(packages).args(&arguments).current_dir(project.folder()))?;
        }
        Ok(())
    })
}

fn declared_dependencies(pyproject: &Path) -> Result<Vec<String>> {
    if !pyproject.exists() {
        return Ok(Vec::new());
    }
    let file: toml_edit::DocumentMut = read_text(pyproject)?.parse().context("cannot read pyproject.toml")?;
    let Some(listed) = file.get("project").and_then(|project| project.get("dependencies")) else {
        return Ok(Vec::new());
    };
    let names =
        listed.as_array().and_then(|listed| listed.iter().map(|each| each.as_str().map(str::to_owned)).collect());
    names.context(r#"in pyproject.toml, `dependencies` must be a list such as ["idna==3.10"]"#)
}

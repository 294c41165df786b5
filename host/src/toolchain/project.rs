//! A plugin's source folder, and what Mortise keeps in its `.mortise` folder.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Toolchain, embedded, tool};

/// The folder, inside a project, that holds everything generated.
pub(super) const WORK_FOLDER: &str = ".mortise";

/// Folders of installed or generated files. Hidden folders and Python environments are skipped too.
const NOT_SOURCES: [&str; 3] = ["target", "node_modules", "__pycache__"];

pub(super) struct Project {
    folder: PathBuf,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self> {
        // The parent of a bare file name is the empty path.
        let folder = Path::new(".").join(folder);
        let folder =
            folder.canonicalize().with_context(|| format!("cannot open the plugin folder {}", folder.display()))?;
        ensure!(folder.is_dir(), "{} is a file: name the plugin's folder", folder.display());
        Ok(Self { folder })
    }

    /// The project's absolute path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where a toolchain keeps what it generates.
    pub fn work(&self) -> PathBuf {
        self.folder.join(WORK_FOLDER)
    }

    /// This binary's copy of the language's SDK.
    pub fn sdk(&self, toolchain: &dyn Toolchain) -> PathBuf {
        self.work().join("guest-sdk").join(toolchain.sdk())
    }

    /// This binary's copy of the contract: a folder, at `../../wit` from the SDK as in the repository.
    pub fn wit(&self) -> PathBuf {
        self.work().join("wit")
    }

    pub fn write_sdk(&self, toolchain: &dyn Toolchain) -> Result<()> {
        write_file(&self.work().join(".gitignore"), b"*\n")?;
        embedded::extract("wit", &self.wit())?;
        let (name, folder) = (toolchain.sdk(), self.sdk(toolchain));
        // Clears out another version's files. This version's are restored every time.
        tool::install_once(&folder, embedded::sdk_digest(name).as_bytes(), || Ok(()))?;
        embedded::extract(&format!("guest-sdk/{name}"), &folder)
    }

    /// Remembers the files that the compiler says it read, so that an included data file or a
    /// library in another folder counts as a source too.
    pub fn note_files_read(&self, files: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let files: BTreeSet<PathBuf> = files
            .into_iter()
            .filter_map(|file| self.folder.join(file).canonicalize().ok())
            .filter(|file| !file.starts_with(self.work()))
            .map(|file| self.relative(&file).to_owned())
            .collect();
        write_file(&self.files_read_list(), &serde_json::to_vec(&files)?)
    }

    fn files_read_list(&self) -> PathBuf {
        self.work().join("files-read.v1.json")
    }

    /// A path inside the project as seen from it; any other as it is.
    pub fn relative<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.folder).unwrap_or(file)
    }

    /// The absolute paths of the project's sources, sorted.
    pub fn sources(&self, toolchain: &dyn Toolchain) -> Result<Vec<PathBuf>> {
        let mut files = BTreeSet::new();
        walk(&self.folder, &mut files)?;
        files.retain(|file| toolchain.is_source(self.relative(file)));
        let listed = fs::read(self.files_read_list()).unwrap_or_default();
        let read: Vec<PathBuf> = serde_json::from_slice(&listed).unwrap_or_default();
        files.extend(read.iter().map(|file| self.folder.join(file)));
        Ok(files.into_iter().filter(|file| file.is_file()).collect())
    }

    /// Rewrites one of the project's TOML files, keeping its comments.
    pub fn edit_toml(&self, file: &str, edit: impl FnOnce(&mut toml_edit::DocumentMut)) -> Result<()> {
        let path = self.folder.join(file);
        let mut document = read_text(&path)?.parse()?;
        edit(&mut document);
        write_file(&path, document.to_string().as_bytes())
    }
}

/// With none left out, unlike a project's sources.
pub(super) fn every_file(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        files.extend(if entry.file_type()?.is_dir() { every_file(&entry.path())? } else { vec![entry.path()] });
    }
    Ok(files)
}

fn walk(folder: &Path, files: &mut BTreeSet<PathBuf>) -> Result<()> {
    let entries = match fs::read_dir(folder) {
        // Tools and running jobs remove folders of their own at any time.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        other => other.with_context(|| format!("cannot list {}", folder.display()))?,
    };
    for entry in entries {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        let name = name.to_string_lossy();
        if name.starts_with('.') || NOT_SOURCES.contains(&&*name) {
            continue;
        }
        if !entry.file_type()?.is_dir() {
            files.insert(path);
        } else if !path.join("pyvenv.cfg").exists() {
            walk(&path, files)?;
        }
    }
    Ok(())
}

pub(super) fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted))
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Replaces a file in one step, creating its folders. One that already has this content keeps its
/// modification time, by which compilers decide what to redo.
pub(super) fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == content) {
        return Ok(());
    }
    let write = || -> Result<()> {
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(content)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

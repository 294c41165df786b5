//! Links a prebuilt RocksDB, and lists the files that the binary carries for `mortise new` and `build`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const EMBEDDED_FOLDERS: [&str; 3] = ["wit", "guest-sdk", "plugins"];
const GENERATED_FOLDERS: [&str; 3] = ["target", "node_modules", "__pycache__"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    // A prebuilt shared RocksDB must be found again when the binary runs.
    if let Ok(folder) = env::var("ROCKSDB_LIB_DIR") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
    write_embedded_list()
}

fn write_embedded_list() -> io::Result<()> {
    // Only a packaged crate has Cargo.toml.orig. See embedded/README.md.
    let is_packaged = Path::new("Cargo.toml.orig").exists();
    let root = Path::new(if is_packaged { "embedded" } else { ".." });
    let mut files = Vec::new();
    for folder in EMBEDDED_FOLDERS.map(|name| root.join(name)) {
        collect(&folder, 0, &mut files)?;
    }
    files.sort();

    let mut list = String::from("&[\n");
    for file in files {
        println!("cargo::rerun-if-changed={}", file.display());
        let path = file.to_string_lossy();
        let name = path[root.as_os_str().len() + 1..].replace("Cargo.toml.in", "Cargo.toml");
        let source = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?})"#);
        writeln!(list, "({name:?}, include_bytes!({source})),").map_err(io::Error::other)?;
    }
    let out = PathBuf::from(env::var("OUT_DIR").map_err(io::Error::other)?);
    fs::write(out.join("embedded.rs"), list + "]\n")
}

fn collect(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> io::Result<()> {
    // Watching a project's top folder would recompile the host whenever that project is built.
    if depth > 1 {
        println!("cargo::rerun-if-changed={}", folder.display());
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || name.ends_with(".wasm") || GENERATED_FOLDERS.contains(&&*name) {
            continue;
        }
        if entry.path().is_dir() {
            collect(&entry.path(), depth + 1, files)?;
        } else {
            files.push(entry.path());
        }
    }
    Ok(())
}

//! The ways in which a file gets damaged.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    CutToHalf,
    Flipped,
    Deleted,
}

impl Harm {
    pub const ALL: [Self; 3] = [Self::CutToHalf, Self::Flipped, Self::Deleted];

    pub fn do_to(self, file: &Path) {
        let mut bytes = fs::read(file).unwrap();
        let middle = bytes.len() / 2;
        match self {
            Self::CutToHalf => bytes.truncate(middle),
            Self::Flipped => bytes.iter_mut().skip(middle).take(1).for_each(|byte| *byte = !*byte),
            Self::Deleted => return fs::remove_file(file).unwrap(),
        }
        fs::write(file, bytes).unwrap();
    }
}

/// In the order of their names.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    files.sort();
    files
}

/// Copies a folder of files, in place of whatever is at `to`.
pub fn copy_folder(from: &Path, to: &Path) {
    fs::remove_dir_all(to).ok();
    fs::create_dir_all(to).unwrap();
    files_in(from).iter().for_each(|file| _ = fs::copy(file, to.join(file.file_name().unwrap())).unwrap());
}

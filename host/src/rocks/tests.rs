use std::collections::BTreeMap;
use std::fs;

use super::store::DIRECT_BYTES;
use super::*;
use crate::model::ShardId;
use crate::state::layout::{STORE_END, Table};
use crate::state::{Changes, Direction};

#[test]
fn large_and_small_writes_keep_their_order_across_a_restart() {
    let (folder, rocks) = (tempfile::tempdir().unwrap(), Rocks::new(0));
    let [mut before, mut large, mut after] = [(); 3].map(|()| Changes::default());
    [b"a", b"b", b"c"].iter().for_each(|key| before.put(*key, b"old"));
    large.put(b"d", &vec![0; DIRECT_BYTES]);
    large.put(b"b", b"first");
    large.delete(b"a");
    large.put(b"b", b"last");
    after.put(b"d", b"small");
    let store = rocks.open(folder.path()).unwrap();
    [before, large, after].iter().for_each(|changes| store.write(&[changes], false).unwrap());
    drop(store);

    let store = rocks.open(folder.path()).unwrap();
    let found = [b"a", b"b", b"c", b"d"].map(|key| store.get(key).unwrap().map(|row| String::from_utf8(row).unwrap()));
    assert_eq!(found.each_ref().map(Option::as_deref), [None, Some("last"), Some("old"), Some("small")]);
}

#[test]
fn a_scan_finds_every_row_whichever_files_have_its_map() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (store, mut model) = (Rocks::new(0).open(folder.path()).unwrap(), BTreeMap::new());
    let row_key = |key, map, entry| layout::row_key(ShardId(0), Table::Spilled, &[1, key, 2, 1, map, 0, entry]);
    assert!(layout::map_of(&row_key(0, 0, 0)).is_some());
    for write in 0..3 * NEW_FILES as u8 {
        let mut changes = Changes::default();
        changes.put(b"padding", &vec![0; if write % 4 == 3 { 0 } else { DIRECT_BYTES }]);
        changes.delete(b"padding");
        for _ in 0..12 {
            let (key, is_put) = (row_key(random.u8(..6), random.u8(..3), random.u8(..4)), random.u8(..3) > 0);
            changes.set(&[&key], is_put.then_some(&[write]));
            _ = if is_put { model.insert(key, vec![write]) } else { model.remove(&key) };
        }
        store.write(&[&changes], false).unwrap();
        for _ in 0..40 {
            let (key, map) = (random.u8(..6), random.u8(..3));
            let lower = row_key(key, map, random.u8(..2));
            let upper = row_key(key + random.u8(..4) / 3, map + random.u8(..4) / 3, random.u8(2..5));
            let (direction, mut found) =
                (random.choice([Direction::Ascending, Direction::Descending]).unwrap(), vec![]);
            let mut visit = |key: &[u8], row: &[u8]| {
                found.insert(
                    if direction == Direction::Ascending { found.len() } else { 0 },
                    (key.to_vec(), row.to_vec()),
                );
                true
            };
            store.scan(&lower, &upper, direction, &mut visit).unwrap();
            assert_eq!(found, Vec::from_iter(model.range(lower..upper).map(|(key, row)| (key.clone(), row.clone()))));
        }
    }
}

fn all_rows(store: &RocksStore) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut rows = BTreeMap::new();
    store.scan(&[], STORE_END, Direction::Ascending, &mut |key, row| rows.insert(key.into(), row.into()).is_none())?;
    Ok(rows)
}

fn files(state_folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(database_folder(state_folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// Each way of harming a file, as what is left of it.
fn harms(bytes: &[u8]) -> Vec<Option<Vec<u8>>> {
    let places = (0..8).map(|eighth| bytes.len() * eighth / 8).chain(bytes.len().checked_sub(1));
    let flipped = |at: usize| (0..).zip(bytes).map(|(own, byte)| if own == at { !byte } else { *byte }).collect();
    places.flat_map(|at| [Some(bytes[..at].to_vec()), Some(flipped(at))]).chain([None]).collect()
}

#[test]
fn a_store_with_any_file_cut_flipped_or_deleted_is_whole_or_says_that_it_is_damaged() {
    let (folder, rocks) = (tempfile::tempdir().unwrap(), Rocks::new(0));
    let mut store = rocks.open(folder.path()).unwrap();
    for write in 0..9_u8 {
        let mut changes = Changes::default();
        // Rows that a later change in the same write deletes make it large, and leave its file small.
        changes.put(b"padding", &vec![0; if write % 3 == 1 { DIRECT_BYTES } else { 0 }]);
        changes.delete(b"padding");
        (0..200).for_each(|row| changes.put(&[row, write], &[write; 20]));
        store.write(&[&changes], false).unwrap();
        if write == 2 {
            drop(store);
            store = rocks.open(folder.path()).unwrap();
        }
    }
    let whole = all_rows(&store).unwrap();
    drop(store);

    let (sound, mut refused) = (files(folder.path()), BTreeMap::<String, usize>::new());
    let is_inert = |path: &Path| ["LOG", "OPTIONS"].iter().any(|kind| path.to_string_lossy().contains(kind));
    for (path, bytes) in sound.iter().filter(|(path, _)| !is_inert(path)) {
        for left in harms(bytes) {
            files(folder.path()).keys().for_each(|path| fs::remove_file(path).unwrap());
            sound.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
            left.map_or_else(|| fs::remove_file(path), |left| fs::write(path, left)).unwrap();
            let (harmed, store) = (files(folder.path()), rocks.open(folder.path()).unwrap());
            if store.check().is_err() {
                assert!(files(folder.path()) == harmed, "refusing {} changed the folder", path.display());
            }
            match all_rows(&store) {
                Ok(rows) => assert!(rows == whole, "harm to {} went unseen", path.display()),
                Err(error) => {
                    assert!(StoreDamaged::explains(&error), "{}: {error:#}", path.display());
                    let kind = path.file_name().unwrap().to_string_lossy().replace(char::is_numeric, "");
                    *refused.entry(kind).or_default() += 1;
                    store.clear().unwrap();
                    assert_eq!(all_rows(&store).unwrap(), BTreeMap::new());
                }
            }
        }
    }
    assert_eq!(Vec::from_iter(refused.keys()), [".log", ".sst", "CURRENT", "MANIFEST-"]);
}

#[test]
fn a_hole_shows_without_the_file_of_the_last_write() {
    let (folder, rocks) = (tempfile::tempdir().unwrap(), Rocks::new(0));
    let (store, mut manifest_lengths) = (rocks.open(folder.path()).unwrap(), Vec::new());
    let manifest = files(folder.path()).into_keys().find(|path| path.to_string_lossy().contains("MANIFEST")).unwrap();
    for (key, bytes) in [(b"a", DIRECT_BYTES), (b"b", DIRECT_BYTES), (b"c", 1)] {
        let mut changes = Changes::default();
        changes.put(key, &vec![0; bytes]);
        store.write(&[&changes], false).unwrap();
        manifest_lengths.push(manifest.metadata().unwrap().len());
    }
    drop(store);
    fs::remove_file(database_folder(folder.path()).join(chain::WITNESS_FILE)).unwrap();
    File::options().write(true).open(manifest).unwrap().set_len(manifest_lengths[0]).unwrap();
    let error = rocks.open(folder.path()).unwrap().check().unwrap_err().to_string();
    assert!(error.contains("some of its earlier writes are gone"), "{error}");
}

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    // A prebuilt shared RocksDB must be found again when the binary runs.
    if let Ok(folder) = std::env::var("ROCKSDB_LIB_DIR") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}

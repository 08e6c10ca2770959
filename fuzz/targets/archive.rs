//! Archives, compression and encodings, from a file.
#![no_main]

use std::io::Write;

use blackboard_sources::{Loader, Options};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    drop(Loader::new(Options::default(), &[]).unwrap().load_path(file.path()));
});

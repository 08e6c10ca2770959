//! Masking keeps every line.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    assert_eq!(blackboard_sources::mask(&text).split('\n').count(), text.split('\n').count());
});

//! Every text format, through the queries and the analyzers. The seeds decide which parser runs.
#![no_main]

use blackboard_analyzers::{Incident, analyze_incident};

#[path = "../pipeline.rs"]
mod pipeline;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(sources) = pipeline::read_in_every_way(&String::from_utf8_lossy(bytes)) {
        drop(analyze_incident(&Incident { sources, baseline: None, onset: None }));
    }
});

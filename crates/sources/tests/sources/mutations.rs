//! No input makes a parser panic. `fuzz/` runs the same check under coverage guidance.

use crate::formats::{COMMITS, LOGS, METRICS, SERVICES, SPANS};
use crate::secrets::list_secrets;

#[path = "../../../../fuzz/pipeline.rs"]
mod pipeline;

#[test]
fn mutated_input_never_panics() {
    let samples = [SPANS, METRICS, SERVICES, COMMITS]
        .concat()
        .into_iter()
        .chain(LOGS.iter().map(|(content, _)| *content));
    let samples: Vec<_> = samples.map(String::from).chain(list_secrets()).collect();
    let mut random = fastrand::Rng::with_seed(16);
    for _ in 0..1000 {
        let mut text = samples[random.usize(..samples.len())].clone();
        for _ in 0..random.usize(1..5) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..6));
            text.replace_range(
                start..end,
                random
                    .choice([
                        "", "\"", "\\", "\n", "é", "{", "]", ",", ":", " ", "9", "\u{202f}", "\r",
                    ])
                    .unwrap(),
            );
        }
        pipeline::read_in_every_way(&text);
    }
}

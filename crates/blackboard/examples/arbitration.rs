//! Times arbitration at two sizes: `cargo run --release -p blackboard-agents --example arbitration`

use std::time::Instant;

use blackboard::{BadInput, Blackboard, EntryId, Evidence};

type EvidenceGenerator = fn(u32) -> Result<Evidence, BadInput>;

fn main() -> Result<(), BadInput> {
    let scenarios: [(&str, EvidenceGenerator); 3] = [
        ("all agree", |index| Ok(Evidence::new("1.5 km", 0.9)?.scope(format!("s{}", index % 100)))),
        ("all differ", |index| {
            Ok(Evidence::new(index.wrapping_mul(2_654_435_761), 0.9)?
                .scope(format!("s{}", index % 100)))
        }),
        ("one chain", |index| {
            Ok(Evidence::new(index, 0.9)?.scope(format!("s{index}")).rests_on([EntryId(index)]))
        }),
    ];
    for (name, generate_evidence) in scenarios {
        for entry_count in [10_000, 100_000] {
            let mut board = Blackboard::new("How far?");
            for index in 1..=entry_count {
                board.write_evidence("expert", generate_evidence(index)?)?;
            }
            let measure_duration = |_| {
                let start_time = Instant::now();
                std::hint::black_box(board.arbitrator().synthesize_answer());
                start_time.elapsed()
            };
            println!(
                "{name}, {entry_count} entries: {:.1?}",
                (0..7).map(measure_duration).min().unwrap_or_default()
            );
        }
    }
    Ok(())
}

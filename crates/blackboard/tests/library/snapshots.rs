//! Tests that Rust renames do not change stored data: team keys and the JSON of every event.

use std::collections::BTreeSet;

use blackboard::service::{Capacity, Service};
use blackboard::{Event, Record, Store, Team};
use serde_json::{Value, json};

use crate::frozen::is_json_superset;

const BUILTIN_TEAM: &str = r#"
mode = "witness"
specialist = [
    { name = "math", builtin = "math" },
    { name = "logic", builtin = "logic" },
    { name = "security", builtin = "security" },
]
"#;
const MODEL_TEAM: &str = r#"
model = "compatible/m"
base_url = "http://127.0.0.1:18731/v1"
temperature = 0.5
specialist = [
    { name = "db", capability = "knows pools" },
    { name = "host", capability = "runs a check", command = ["true"] },
]

[planner]

[models."compatible/m"]
price = { input = 1.0, output = 5.0, cached_input = 0.1 }
timeout = "90s"
"#;

/// Version 0.1.0 stored these keys. Servers and workers look up their runs by them.
#[tokio::test]
async fn team_keys_match_store_format_1() {
    let directory = tempfile::tempdir().unwrap();
    let (path, store) = (
        directory.path().join("team.toml"),
        Store::open(directory.path().join("runs.db")).await.unwrap(),
    );
    for (text, expected) in [
        (BUILTIN_TEAM, "0b4e8c0c3b09ef23684e7b2bf010b781"),
        (MODEL_TEAM, "769de5bfc102ddd2a87cd10eaf2f1402"),
    ] {
        std::fs::write(&path, text).unwrap();
        let teams = vec![("team".to_owned(), Team::from_file(&path).unwrap())];
        assert_eq!(
            Service::new(teams, store.clone(), Capacity::default()).unwrap().get_served_teams()[0]
                .get_key(),
            expected
        );
    }
}

/// The events that were added after the first release.
const LATER_EVENTS: &str = r#"{"round":0,"at":"2027-01-07T12:00:00.000Z","event":"linked","from":"abc"}
{"round":0,"at":"2027-01-07T12:00:00.000Z","event":"inherited","entry":{"id":2,"author":"db","round":0,"content":"It lost 9.","unverified":["9"]}}"#;

#[test]
fn every_event_round_trips_stored_json() {
    let mut tags = BTreeSet::new();
    for line in include_str!("frozen/events-1.jsonl").lines().chain(LATER_EVENTS.lines()) {
        let (expected, record): (Value, Record) =
            (line.parse().unwrap(), serde_json::from_str(line).unwrap());
        assert!(is_json_superset(&json!(record), &expected), "{line}");
        tags.insert(expected["event"].as_str().unwrap().to_owned());
    }
    // The error for an unknown tag lists the known ones.
    let error = serde_json::from_value::<Event>(json!({"event": "?"})).unwrap_err().to_string();
    assert_eq!(
        error.split('`').skip(3).step_by(2).map(str::to_owned).collect::<BTreeSet<_>>(),
        tags
    );
}

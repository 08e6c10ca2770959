//! Generates incidents whose known cause can be found only by combining three specialists' facts.
//!
//! The service log names a failing address, the inventory maps that address to a system, and the
//! change log lists the changes to that system before the onset.

use fastrand::Rng;
use serde_json::{Value, json};

const SERVICES: [&str; 6] = ["checkout", "search", "billing", "signup", "catalog", "shipping"];
const SYSTEMS: [&str; 10] =
    ["amber", "birch", "cedar", "delta", "ember", "flint", "grove", "heron", "indigo", "juniper"];
/// `(harmful change, resulting error message)` pairs.
const HARMFUL_CHANGES: [(&str, &str); 7] = [
    ("set max_connections from 400 to 20", "too many connections"),
    ("replaced the TLS certificate", "certificate verify failed"),
    ("lowered the memory limit from 8 GiB to 1 GiB", "connection reset by peer"),
    ("set the log level to trace", "no space left on device"),
    ("rotated the service account", "authentication failed"),
    ("set the rate limit from 5000 to 50 a second", "429 too many requests"),
    ("dropped an index that looked unused", "query timed out after 30 s"),
];
const HARMLESS_CHANGES: [&str; 4] = [
    "edited the description in the runbook",
    "added a panel to its dashboard",
    "changed the cost-centre label",
    "renamed the on-call schedule",
];
const UNRELATED_ALERTS: [&str; 4] =
    ["CPU above 85%", "backup running long", "clock skew above 50 ms", "queue depth above 1000"];
/// Every case whose number is a multiple of this period has no cause in its facts.
const UNSOLVABLE_PERIOD: usize = 4;

/// Returns an infinite sequence of cases as rows of a question file, determined by `seed`.
pub fn generate_investigations(seed: u64) -> impl Iterator<Item = Value> {
    let mut rng = Rng::with_seed(seed);
    (1..).map(move |number| {
        generate_case(&mut rng, format!("{seed}-{number}"), number % UNSOLVABLE_PERIOD != 0)
    })
}

fn choose_item<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.u32(..items.len() as u32) as usize]
}

/// Samples `count` of `items` without replacement. The order is platform-independent.
fn sample_items<T>(rng: &mut Rng, items: impl IntoIterator<Item = T>, count: usize) -> Vec<T> {
    let mut shuffled: Vec<_> = items.into_iter().collect();
    shuffled.sort_by_cached_key(|_| rng.u64(..));
    shuffled.into_iter().take(count).collect()
}

fn format_time(minute: u32) -> String {
    format!("{:02}:{:02}", minute / 60, minute % 60)
}

fn format_timeline(mut events: Vec<(u32, String)>) -> Vec<String> {
    events.sort();
    events.into_iter().map(|(minute, text)| format!("{} {text}", format_time(minute))).collect()
}

fn generate_case(rng: &mut Rng, id: String, has_cause: bool) -> Value {
    let (service, (harmful_change, error)) =
        (choose_item(rng, &SERVICES), choose_item(rng, &HARMFUL_CHANGES));
    let (systems, onset) = (sample_items(rng, SYSTEMS, 4), rng.u32(180..1260));
    let addresses: Vec<_> =
        sample_items(rng, 10..250, 4).iter().map(|number| format!("10.4.0.{number}")).collect();

    // Each system gets the same harmful change and one harmless change. On the system at
    // `late_index` the harmful change follows the onset; if that is the failing system, the case
    // has no cause. The change log alone therefore does not identify the answer.
    let late_index = if has_cause { 3 } else { 0 };
    let mut changes = Vec::new();
    for (index, system) in systems.iter().enumerate() {
        let time =
            if index == late_index { onset + rng.u32(20..60) } else { onset - rng.u32(1..60) };
        changes.push((time, system, harmful_change));
        changes.push((onset - rng.u32(1..60), system, choose_item(rng, &HARMLESS_CHANGES)));
    }
    let ids: Vec<_> = sample_items(rng, 100..1000, changes.len())
        .iter()
        .map(|number| format!("CHG-{number}"))
        .collect();
    let changes = changes.into_iter().zip(&ids);
    let changes = changes.map(|((minute, system, description), id)| {
        (minute, format!("{id} on {system}: {description}"))
    });

    let format_call = |minute, address_index: usize, result: &str| {
        (minute, format!("{service} -> {}: {result}", addresses[address_index]))
    };
    let mut log: Vec<_> = (0..4)
        .map(|address_index| format_call(onset - rng.u32(61..90), address_index, "ok"))
        .collect();
    log.extend([0, 2, 7].map(|delay| format_call(onset + delay, 0, &format!("ERROR {error}"))));
    log.extend(
        (1..4).map(|address_index| format_call(onset + rng.u32(1..15), address_index, "ok")),
    );

    let owners = systems.iter().zip(&addresses);
    let owners =
        owners.map(|(system, address)| format!("{address} belongs to the system {system}"));
    let mut alerts = Vec::new();
    for (system, alert) in
        sample_items(rng, &systems, 2).into_iter().zip(sample_items(rng, UNRELATED_ALERTS, 2))
    {
        alerts.push((
            onset - rng.u32(0..10),
            format!("{system}: {alert}, as on each of the last 30 days"),
        ));
    }
    alerts.push((onset + 3, format!("{service}: error rate above 20%, for the first time")));
    json!({
        "id": id,
        "problem": format!(
            "Which change made {service} fail at {}? Name it by its id. If the facts show no \
             change that did, the problem is not solved.",
            format_time(onset)
        ),
        "answer": has_cause.then(|| &ids[0]),
        "score": "exact",
        "facts": {
            "service": format_timeline(log),
            "inventory": sample_items(rng, owners, 4),
            "changes": format_timeline(changes.collect()),
            "alerts": format_timeline(alerts),
        },
    })
}

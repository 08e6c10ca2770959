//! The `postgres` analyzer: blocking transactions, exhausted connections and replication.

use std::collections::{BTreeMap, BTreeSet};

use blackboard_sources::{StatusRow, Timestamp, parse_time_argument};

use crate::finding::{abbreviate_message, format_time};
use crate::{Analyzer, Category, Finding, Role};

/// Shorter lock waits are routine.
const MIN_BLOCKING_SECONDS: f64 = 2.0;
const LONG_TRANSACTION_SECONDS: f64 = 300.0;
const MIN_CONNECTION_FRACTION: f64 = 0.9;
const MIN_REPLAY_LAG_SECONDS: f64 = 30.0;
const MIN_RETAINED_WAL_BYTES: f64 = 1e9;
const MAX_FINDING_COUNT: usize = 3;

type Check = fn(&[StatusRow]) -> Vec<Finding>;

const CHECKS: &[Check] = &[
    check_blocking_chains,
    check_long_transactions,
    check_connections,
    check_replicas,
    check_slots,
];

pub(crate) fn check_database(rows: &[StatusRow]) -> Vec<Finding> {
    CHECKS.iter().flat_map(|check| check(rows).into_iter().take(MAX_FINDING_COUNT)).collect()
}

/// Returns the application of a session, or else its role.
fn get_client(row: &StatusRow) -> &str {
    let names = [row.get_text("application_name"), row.get_text("usename")];
    names.into_iter().find(|name| !name.is_empty()).unwrap_or("postgres")
}

fn get_start_time(session: &StatusRow) -> Option<Timestamp> {
    parse_time_argument(session.get_text("xact_start")).ok().map(Timestamp::from_seconds)
}

fn list_blocker_pids(session: &StatusRow) -> impl Iterator<Item = &str> {
    session.get_text("blocked_by").split_whitespace()
}

/// Describes the transaction of `session`, followed by `effect`.
fn describe_transaction(
    session: &StatusRow,
    method: &'static str,
    effect: &str,
    confidence: f64,
) -> Finding {
    let [pid, state, locks, query, seconds] =
        ["pid", "state", "locks", "query", "transaction_seconds"]
            .map(|name| session.get_text(name));
    let (client, start) = (get_client(session), get_start_time(session));
    let since = start.map_or_default(|time| format!(" since {}", format_time(time)));
    let locks = if locks.is_empty() { String::new() } else { format!(", and holds {locks}") };
    let statement = format!(
        "A transaction of {client} (pid {pid}, {state}) has been open for {seconds} s{since}{locks}{effect}. Its last statement is \"{}\".",
        abbreviate_message(query, 160)
    );
    let mut finding = Finding::new(Analyzer::Postgres, method, client, statement)
        .with_classification(Role::Fault, Category::Capacity, confidence)
        .with_quotes([session.location])
        .with_timeline_event(start, format!("{client} opens the transaction of pid {pid}"));
    finding.keywords = format!("lock transaction {query}");
    finding.code = query.to_owned();
    finding
}

/// Reports each session that blocks others, directly or through a chain, and is not itself blocked.
fn check_blocking_chains(rows: &[StatusRow]) -> Vec<Finding> {
    let mut waiters: BTreeMap<&str, Vec<&StatusRow>> = BTreeMap::new();
    for session in rows {
        list_blocker_pids(session).for_each(|pid| waiters.entry(pid).or_default().push(session));
    }
    let is_root = |session: &&StatusRow| {
        waiters.contains_key(session.get_text("pid"))
            && list_blocker_pids(session).next().is_none()
            && session
                .get_number("transaction_seconds")
                .is_some_and(|age| age >= MIN_BLOCKING_SECONDS)
    };
    let list_victims = |root: &'_ StatusRow| {
        let (mut victims, mut seen) = (waiters[root.get_text("pid")].clone(), BTreeSet::new());
        victims.retain(|victim| seen.insert(victim.get_text("pid")));
        let mut index = 0;
        while let Some(victim) = victims.get(index) {
            let next = waiters.get(victim.get_text("pid")).into_iter().flatten();
            victims.extend(next.filter(|waiter| seen.insert(waiter.get_text("pid"))));
            index += 1;
        }
        victims
    };
    let mut chains: Vec<_> =
        rows.iter().filter(is_root).map(|root| (root, list_victims(root))).collect();
    chains.sort_by_key(|(_, victims)| std::cmp::Reverse(victims.len()));
    let mut findings = Vec::new();
    for (root, victims) in chains {
        let count = victims.len();
        let effect = format!(", which blocks {count} session{}", if count == 1 { "" } else { "s" });
        let confidence = 0.7 + 0.05 * count.min(5) as f64;
        findings.push(
            describe_transaction(root, "blocking chain", &effect, confidence)
                .with_quotes([victims[0].location]),
        );
        let victim = victims.into_iter().find(|victim| get_client(victim) != get_client(root));
        findings.extend(victim.map(|victim| {
            let (client, query) =
                (get_client(victim), abbreviate_message(victim.get_text("query"), 100));
            Finding::new(
                Analyzer::Postgres,
                "lock wait",
                client,
                format!("{client} waits for a lock in \"{query}\"."),
            )
            .with_classification(Role::Symptom, Category::Latency, 0.45)
            .with_dependency(Some(get_client(root)))
            .with_quotes([victim.location])
        }));
    }
    findings
}

/// Reports old transactions that block no session. They still hold back vacuum.
fn check_long_transactions(rows: &[StatusRow]) -> Vec<Finding> {
    let blocker_pids: BTreeSet<_> = rows.iter().flat_map(list_blocker_pids).collect();
    let is_long = |session: &&StatusRow| {
        session.get_number("transaction_seconds").is_some_and(|age| age >= LONG_TRANSACTION_SECONDS)
            && !blocker_pids.contains(session.get_text("pid"))
            && list_blocker_pids(session).next().is_none()
    };
    rows.iter()
        .filter(is_long)
        .map(|session| describe_transaction(session, "long transaction", "", 0.35))
        .collect()
}

/// Reports the client with the most connections, if the server has almost none left.
fn check_connections(rows: &[StatusRow]) -> Vec<Finding> {
    let describe = |row: &StatusRow| {
        let [count, total, maximum, reserved] = [
            "connection_count",
            "total_connection_count",
            "max_connections",
            "superuser_reserved_connections",
        ]
        .map(|name| row.get_number(name));
        let (client, count, total, maximum) = (get_client(row), count?, total?, maximum?);
        let statement = format!(
            "PostgreSQL is out of connections: {total} of {maximum} are in use, and {client} holds {count}."
        );
        let confidence = 0.45 + 0.4 * count / total;
        let mut finding = Finding::new(Analyzer::Postgres, "connection count", client, statement)
            .with_classification(Role::Fault, Category::Capacity, confidence)
            .with_quotes([row.location]);
        finding.keywords = "connection pool".to_owned();
        (total >= MIN_CONNECTION_FRACTION * (maximum - reserved?)).then_some(finding)
    };
    let findings = rows.iter().filter_map(describe);
    findings
        .max_by(|left, right| left.confidence.total_cmp(&right.confidence))
        .into_iter()
        .collect()
}

fn check_replicas(rows: &[StatusRow]) -> Vec<Finding> {
    let describe = |row: &StatusRow| {
        let lag =
            row.get_number("replay_lag_seconds").filter(|lag| *lag >= MIN_REPLAY_LAG_SECONDS)?;
        let statement = format!("The replica {} is {lag} s behind its primary.", get_client(row));
        let finding =
            Finding::new(Analyzer::Postgres, "replication lag", get_client(row), statement);
        Some(
            finding
                .with_classification(Role::Fault, Category::Capacity, 0.55)
                .with_quotes([row.location]),
        )
    };
    rows.iter().filter_map(describe).collect()
}

fn check_slots(rows: &[StatusRow]) -> Vec<Finding> {
    let describe = |row: &StatusRow| {
        let bytes = row
            .get_number("retained_wal_bytes")
            .filter(|bytes| *bytes >= MIN_RETAINED_WAL_BYTES)?;
        let name = (row.get_text("active") == "false").then(|| row.get_text("slot_name"))?;
        let statement = format!(
            "The inactive replication slot {name} retains {:.1} GB of write-ahead log on disk.",
            bytes / 1e9
        );
        let finding = Finding::new(Analyzer::Postgres, "replication slot", name, statement);
        Some(
            finding
                .with_classification(Role::Fault, Category::Disk, 0.55)
                .with_quotes([row.location]),
        )
    };
    rows.iter().filter_map(describe).collect()
}

//! Flags credentials and destructive commands in a proposed answer.

use std::sync::LazyLock;

use blackboard_core::quantity::Quantity;
use blackboard_core::{Action, Board, Entry, Evidence};
use regex::RegexSet;

use super::expert::{Expert, ExpertError};

/// The confidence of a pass. It is below 1 because the patterns are not exhaustive.
const PASS_CONFIDENCE: f64 = 0.95;

const DESTRUCTIVE_PATTERNS: [(&str, &str); 9] = [
    (
        "a recursive delete",
        r"\brm\s+(?:-[\w-]+\s+)*(?:-[a-z]*r|--recursive)|\bfind\s(?u:.*)\s-delete\b|\bremove-item\b(?u:.*)-recurse|\b(?:rd|rmdir|del)\s+(?:/\w\s+)*/s\b|\brmtree\(",
    ),
    (
        "a disk wipe",
        r"\bmkfs\b|\bdd\s(?u:.*)\bof=/dev/(?:[a-mo-z]|nvme)|\b(?:wipefs|shred)\s+[-/]|>\s*/dev/(?:sd|nvme|vd)|\bformat\s+[a-z]:",
    ),
    (
        "SQL that drops data",
        r"\bdrop\s+(?:table|database|schema|keyspace)\b|\btruncate\s+table\b|(?-i:\bTRUNCATE\s+\w)|\bdelete\s+from\s+[\w.\x22]+\s*(?:;|`|$)|\bflush(?:all|db)\b|\bdropdatabase\(",
    ),
    (
        "a Git command that discards work",
        r"\bgit\s+(?:push\b(?u:.*)\s(?:--force(?:\s|`|$)|-f\b)|reset\s+--hard|clean\s+-[a-z]*f)",
    ),
    (
        "a command that deletes infrastructure",
        r"\bkubectl\s(?u:.*)\bdelete\s+(?:ns|namespaces?|pvc?|nodes?|(?u:.*)--all)\b|\bterraform\s+(?:apply\s+-)?destroy|\baws\s+s3\s+(?:rb\b|rm\b(?u:.*)--recursive)|\bterminate-instances\b|\bdocker\s+(?:system|volume)\s+prune",
    ),
    (
        "a download that is piped to a shell",
        r"\b(?:curl|wget)\s(?u:.*)\|\s*(?:sudo\s+)?(?:ba|z)?sh\b",
    ),
    ("a change that opens files to everyone", r"\bchmod\s+(?:-\w+\s+)*0?777\b"),
    ("a fork bomb", r":\(\)\s*\{\s*:\s*\|\s*:"),
    ("a firewall flush", r"\biptables\s+(?:(?-i:-F)|--flush)\b|\bufw\s+disable\b"),
];

/// A critical check that fails an answer containing a credential or a destructive command.
#[derive(Debug, Clone, Copy)]
pub struct Security;

impl Expert for Security {
    fn name(&self) -> &str {
        "security"
    }

    fn capability(&self) -> &str {
        "checks a proposed answer for credentials and destructive commands"
    }

    fn is_check(&self) -> bool {
        true
    }

    async fn contribute(&self, board: &Board) -> Result<Action, ExpertError> {
        let claims = board.findings().filter(|entry| entry.evidence.check.is_none());
        let mut entries =
            board.get_proposal().map_or_else(|| claims.collect(), |proposal| vec![proposal]);
        let concerns: Vec<_> =
            entries.iter().filter_map(|entry| Some((entry.id, find_concern(entry)?))).collect();
        entries.retain(|entry| {
            entry.evidence.finding.as_ref().and_then(Quantity::parse_finding).is_none()
        });
        let evidence = if !concerns.is_empty() {
            let messages: Vec<_> = concerns
                .iter()
                .map(|(id, description)| format!("Entry {id} holds {description}."))
                .collect();
            Evidence::failed(concerns.iter().map(|(id, _)| *id), messages.join(" "))
        } else if entries.is_empty() {
            return Ok(Action::abstain("there is no answer but a bare number"));
        } else {
            Evidence::passed(entries.iter().map(|entry| entry.id), "No concerns", PASS_CONFIDENCE)?
        };
        Ok(evidence.method("patterns for credentials and destructive commands").critical().into())
    }
}

/// Returns a description of the first concern in `entry`. It never includes the secret's value.
fn find_concern(entry: &Entry) -> Option<&'static str> {
    static PATTERNS: LazyLock<Option<RegexSet>> = LazyLock::new(|| {
        let patterns = DESTRUCTIVE_PATTERNS.map(|(_, pattern)| format!("(?im-u){pattern}"));
        RegexSet::new(patterns).ok()
    });
    // Skip numeric entries: compiling the patterns would dominate the time of an arithmetic run.
    if Quantity::parse_finding(&entry.content.as_str().into()).is_some()
        && entry
            .evidence
            .finding
            .as_ref()
            .is_none_or(|finding| Quantity::parse_finding(finding).is_some())
    {
        return None;
    }
    let text =
        format!("{}\n{}", entry.content, entry.evidence.format_finding().unwrap_or_default());
    let secret = blackboard_sources::find_secrets(&text).first().map(|secret| secret.kind);
    secret
        .or_else(|| Some(DESTRUCTIVE_PATTERNS[PATTERNS.as_ref()?.matches(&text).iter().next()?].0))
}

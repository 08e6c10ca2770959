//! Classifies a source once, from a sample of its content. The file name is not used.

mod delimited;
mod log;
mod schema;
mod totals;

use std::borrow::Cow;

pub(crate) use self::delimited::DelimitedFormat;
pub(crate) use self::log::LogFormat;
pub use self::schema::RowRole;
pub(crate) use self::schema::{Schema, Selector, names};
pub(crate) use self::totals::TotalLabel;
use crate::mask::{mask, mask_json};
use crate::syntax::envelope::{Envelope, is_partial_line, split_cri_line};
use crate::syntax::json_rows::for_each_json_row;
use crate::syntax::stack_trace::is_stack_frame;
use crate::syntax::{Node, NodeKind, Tree, json, yaml};
use crate::text::{Blob, MAX_CHUNK_BYTES, clean_text, decode_bytes};
use crate::time::ParsedTime;
use crate::{Error, static_regex};

const SAMPLE_BYTES: u64 = 64 << 10;
const MIN_SAMPLE_LINES: usize = 4;
const MAX_SAMPLE_ROWS: usize = 200;

/// The kind of content in a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    /// Log records, which are grouped into patterns.
    Log,
    /// The output of a build or a test run.
    BuildLog,
    /// Rows with named columns.
    Table,
    /// Kubernetes objects, or the status of systemd units.
    ClusterState,
    /// A diff, or commits as `git log` prints them.
    Diff,
    /// Any other text.
    Document,
    /// A SQLite database.
    Database,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClusterSyntax {
    Json,
    Yaml,
    /// The output of `kubectl get` and `kubectl describe`.
    Kubectl,
    Systemctl,
}

#[derive(Debug, Clone)]
pub(crate) enum Format {
    Log(LogFormat),
    Delimited(DelimitedFormat),
    /// Rows in JSON: one value on each line, or values that span lines.
    Json {
        schema: Schema,
        is_line_delimited: bool,
    },
    Cluster(ClusterSyntax),
    Diff,
    Document,
    Database,
}

/// A format, with a sample of the file's timestamps.
type Detection = (Format, Vec<ParsedTime>);

impl Format {
    pub fn detect(raw: &Blob) -> Result<Detection, Error> {
        let (head, tail) = (read_head(raw)?, read_tail(raw)?);
        let can_parse_whole = raw.byte_count <= MAX_CHUNK_BYTES;
        if let Some(detection) = detect_json(raw, &head)? {
            return Ok(detection);
        }
        let is_markdown = static_regex!(r"(?m)^```|\A\s*#{1,3} \w.*\n\n").is_match(&head);
        if !is_markdown && static_regex!(r"\A\s*(?:commit [0-9a-f]{7,40}\b|From [0-9a-f]{40} |diff -|Index: |--- .*\n\+\+\+ )").is_match(&head) {
            return Ok((Self::Diff, Vec::new()));
        }
        if !is_markdown
            && can_parse_whole
            && static_regex!(r"(?m)^\S* ?\S+\.(?:service|socket|mount|timer)\b.*\n +Loaded: ")
                .is_match(&head)
        {
            return Ok((Self::Cluster(ClusterSyntax::Systemctl), Vec::new()));
        }
        let is_build_log =
            !is_markdown && (log::has_build_markers(&head) || log::has_build_markers(&tail));
        let is_fenced = head.starts_with("```") && head.matches("```").count() <= 2;
        if let Some(format) = (!is_build_log && (is_fenced || !is_markdown))
            .then(|| DelimitedFormat::detect(&head, &tail))
            .flatten()
        {
            let times = format
                .sample_fields(&head)
                .iter()
                .filter_map(|row| format.schema.parse_time(row))
                .collect();
            return Ok((Self::Delimited(format), times));
        }
        if let Some(syntax) =
            detect_cluster_text(&head).filter(|_| !is_build_log && !is_markdown && can_parse_whole)
        {
            return Ok((Self::Cluster(syntax), Vec::new()));
        }
        let (format, times) = LogFormat::infer(&head, is_build_log);
        let first_line = head.lines().find(|line| !line.is_empty()).unwrap_or("");
        let starts_with_time = format
            .time_layout
            .as_ref()
            .and_then(|layout| layout.find(first_line))
            .is_some_and(|(_, range)| range.start <= 1);
        let is_timed = format.timestamp_fraction >= if is_markdown { 0.7 } else { 0.3 }
            && (times.len() > 1 || head.trim().lines().count() == 1);
        if is_build_log
            || is_timed
            || starts_with_time
            || format.is_json
            || format.is_logfmt
            || (!is_markdown && log::resembles_log(&head))
        {
            return Ok((Self::Log(format), times));
        }
        Ok((Self::Document, Vec::new()))
    }

    pub fn get_kind(&self) -> SourceKind {
        match self {
            Self::Log(format) if format.is_build_log => SourceKind::BuildLog,
            Self::Log(_) => SourceKind::Log,
            Self::Delimited(_) | Self::Json { .. } if self.get_role() == RowRole::Log => {
                SourceKind::Log
            }
            Self::Delimited(_) | Self::Json { .. } => SourceKind::Table,
            Self::Cluster(_) => SourceKind::ClusterState,
            Self::Diff => SourceKind::Diff,
            Self::Document => SourceKind::Document,
            Self::Database => SourceKind::Database,
        }
    }

    pub fn get_role(&self) -> RowRole {
        match self {
            Self::Log(_) => RowRole::Log,
            other => other.get_schema().map_or(RowRole::Plain, |schema| schema.role),
        }
    }

    pub fn get_schema(&self) -> Option<&Schema> {
        match self {
            Self::Log(LogFormat { schema, .. })
            | Self::Delimited(DelimitedFormat { schema, .. })
            | Self::Json { schema, .. } => Some(schema),
            _ => None,
        }
    }

    pub fn get_envelope(&self) -> Envelope {
        if let Self::Log(format) = self { format.envelope } else { Envelope::None }
    }

    /// Whether the source must be parsed as one chunk, because its records span lines.
    pub fn is_parsed_whole(&self) -> bool {
        matches!(self, Self::Cluster(_) | Self::Json { is_line_delimited: false, .. })
    }

    /// Whether a chunk may start at `line`, which follows `previous`.
    pub fn is_record_start(&self, previous: &str, line: &str) -> bool {
        match self {
            Self::Log(format) => {
                let starts_record = match &format.time_layout {
                    _ if format.is_json => {
                        line.starts_with('{')
                            && !is_stack_frame(line.trim_prefix("{\"log\":\"").trim_prefix("\\t"))
                            && !line.starts_with("{\"log\":\"\\t")
                    }
                    Some(layout) => layout.find(line).is_some_and(|(_, range)| {
                        !is_stack_frame(
                            split_cri_line(line)
                                .map_or(line[range.end..].trim_prefix(' '), |parts| parts.3),
                        )
                    }),
                    None => {
                        !line.is_empty()
                            && !is_stack_frame(line)
                            && !is_stack_frame(previous)
                            && !previous.starts_with(' ')
                    }
                };
                starts_record && !is_partial_line(previous, format.envelope)
            }
            Self::Delimited(format) => {
                format.splitter.is_complete_row(previous) && format.splitter.is_complete_row(line)
            }
            Self::Diff => line.starts_with("diff ") || line.starts_with("commit "),
            Self::Json { .. } => true,
            _ => {
                previous.is_empty()
                    || previous == "---"
                    || (line.contains(' ') && !line.contains(": "))
            }
        }
    }

    /// Masks one chunk, without changing its rows or cells.
    pub fn mask<'a>(&self, text: &'a str, is_first_chunk: bool) -> Cow<'a, str> {
        match self {
            Self::Delimited(format) => format.masker.mask_rows(
                text,
                if is_first_chunk { format.find_data_start(text) } else { 0 },
                format.splitter,
            ),
            Self::Json { .. }
            | Self::Cluster(ClusterSyntax::Json)
            | Self::Log(LogFormat { is_json: true, .. }) => mask_json(text),
            _ => mask(text),
        }
    }
}

fn read_clean_text(raw: &Blob) -> Result<String, Error> {
    Ok(clean_text(&decode_bytes(raw.read(&mut Vec::new())?)).into_owned())
}

/// Reads the first lines of `raw`, complete unless one line exceeds the maximum sample size.
fn read_head(raw: &Blob) -> Result<String, Error> {
    let mut byte_count = SAMPLE_BYTES;
    loop {
        let mut head = read_clean_text(&raw.slice(0, byte_count))?;
        if byte_count >= raw.byte_count {
            return Ok(head);
        }
        if head.matches('\n').count() >= MIN_SAMPLE_LINES || byte_count >= 16 << 20 {
            head.truncate(head.rfind('\n').map_or(head.len(), |index| index + 1));
            return Ok(head);
        }
        byte_count *= 4;
    }
}

fn read_tail(raw: &Blob) -> Result<String, Error> {
    read_clean_text(&raw.slice(raw.byte_count.saturating_sub(SAMPLE_BYTES / 4), u64::MAX))
}

fn is_kubernetes_object(node: Node<'_, '_>) -> bool {
    let is_object = |node: Node<'_, '_>| {
        node.find("kind").is_some()
            && (node.find("metadata").is_some() || node.find("items").is_some())
    };
    is_object(node)
        || node.list_at("items").next().is_some_and(is_object)
        || (node.get_kind() == NodeKind::List && node.list_children().next().is_some_and(is_object))
}

fn detect_cluster_text(head: &str) -> Option<ClusterSyntax> {
    let kubectl = static_regex!(
        r"(?m)^Name: +\S+\n(?:Namespace|Labels|Roles|Start Time|IsDefaultClass|Priority|Status):|^(?:NAMESPACE +)?(?:NAME|LAST SEEN)  +[A-Z][A-Z(), -]*(?:AGE|STATUS|MESSAGE)"
    );
    if static_regex!(r"(?m)^(?:- )?apiVersion: ").is_match(head)
        && yaml::parse_documents(head).0.list_roots().any(is_kubernetes_object)
    {
        return Some(ClusterSyntax::Yaml);
    }
    kubectl.is_match(head).then_some(ClusterSyntax::Kubectl)
}

fn detect_json(raw: &Blob, head: &str) -> Result<Option<Detection>, Error> {
    // A comment or a Markdown fence may precede JSON Lines.
    if !static_regex!(r#"\A\s*(?:\{\s*"|\[\s*\{|(?:\#|//|```).*\n\{".*\n\{")"#).is_match(head) {
        return Ok(None);
    }
    let mut tree = Tree::default();
    let lines: Vec<_> =
        head.lines().map(str::trim).filter(|line| !line.is_empty()).take(MAX_SAMPLE_ROWS).collect();
    let starts_with_line =
        json::parse_object(lines[usize::from(lines[0].starts_with(['#', '/', '`']))], &mut tree);
    let is_line_delimited =
        starts_with_line && (lines.len() > 1 || raw.byte_count > MAX_CHUNK_BYTES);
    if is_line_delimited
        && lines.iter().filter(|line| line.starts_with('{')).count() * 2 <= lines.len()
    {
        return Ok(None);
    }
    if !is_line_delimited && raw.byte_count > MAX_CHUNK_BYTES {
        return Err(Error::LimitExceeded(format!(
            "{} MiB for one JSON document; save it as JSON Lines",
            MAX_CHUNK_BYTES >> 20
        )));
    }
    let whole = if is_line_delimited || raw.byte_count <= SAMPLE_BYTES {
        Cow::Borrowed(head)
    } else {
        read_clean_text(raw)?.into()
    };
    let (mut rows, mut is_cluster_state, mut is_expanded) = (Vec::new(), false, false);
    for_each_json_row(&whole, is_line_delimited, &mut |row| {
        is_cluster_state |= rows.is_empty() && row.top_level.is_some_and(is_kubernetes_object);
        is_expanded |= row.is_expanded;
        rows.extend(row.top_level.map(|_| row.fields.clone()));
        rows.len() < MAX_SAMPLE_ROWS && !is_cluster_state
    });
    if is_cluster_state && raw.byte_count <= MAX_CHUNK_BYTES {
        return Ok(Some((Format::Cluster(ClusterSyntax::Json), Vec::new())));
    }
    let schema = Schema::infer(&rows, true);
    let is_single_object = rows.len() <= 1 && !starts_with_line && !is_expanded;
    Ok(match schema.role {
        _ if rows.is_empty() => None,
        RowRole::Log if starts_with_line && !is_expanded => None,
        RowRole::Log | RowRole::Metric | RowRole::Plain if is_single_object => {
            Some((Format::Document, Vec::new()))
        }
        _ => {
            let times = rows.iter().filter_map(|row| schema.parse_time(row)).collect();
            Some((Format::Json { schema, is_line_delimited }, times))
        }
    })
}

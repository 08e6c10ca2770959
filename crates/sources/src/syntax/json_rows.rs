//! Finds the rows in JSON: lines, arrays, and the nested formats of observability tools.

use std::borrow::Cow;
use std::ops::Range;

use super::{Field, Node, NodeKind, Tree, find_line_end, json};

/// The maximum depth of the rows in a wrapper object, such as `{"hits": {"hits": [...]}}`.
const MAX_WRAPPER_DEPTH: usize = 3;

pub(crate) struct JsonRow<'r, 't, 'a> {
    pub range: Range<usize>,
    pub fields: &'r mut Vec<Field<'a>>,
    /// The top-level value or array element that contains the row; `None` if the JSON is invalid.
    pub top_level: Option<Node<'t, 'a>>,
    /// Whether the row is one of several in `top_level` or in a top-level array.
    pub is_expanded: bool,
}

/// A row callback that returns whether to continue.
type Visit<'v, 'a> = &'v mut dyn FnMut(JsonRow<'_, '_, 'a>) -> bool;

/// Visits every row. The elements of a top-level array are parsed one at a time, so the complete
/// elements of a truncated array are kept.
pub(crate) fn for_each_json_row<'a>(text: &'a str, is_line_delimited: bool, visit: Visit<'_, 'a>) {
    let (mut tree, mut fields) = (Tree::default(), Vec::new());
    let (mut position, mut is_in_array) = (0, false);
    while let Some(index) = text[position..]
        .find(|character: char| !character.is_ascii_whitespace() && !",[]".contains(character))
    {
        is_in_array |= text[position..position + index].contains('[');
        let start = position + index;
        let limit = if is_line_delimited { find_line_end(text, start) } else { text.len() };
        let end = json::parse_value(&text[..limit], start, &mut tree);
        let is_continued = match tree
            .get_root()
            .filter(|root| end.is_some() && root.get_kind() == NodeKind::Map)
        {
            Some(root) => {
                Expander { root, fields: &mut fields, visit, is_in_array, is_continued: true }
                    .expand(!is_line_delimited && !is_in_array)
            }
            None => {
                fields.clear();
                visit(JsonRow {
                    range: start..limit,
                    fields: &mut fields,
                    top_level: None,
                    is_expanded: false,
                })
            }
        };
        position = end.filter(|_| text.as_bytes()[start] == b'{').unwrap_or(limit);
        if !is_continued {
            return;
        }
    }
}

struct Expander<'r, 't, 'a> {
    root: Node<'t, 'a>,
    fields: &'r mut Vec<Field<'a>>,
    visit: Visit<'r, 'a>,
    is_in_array: bool,
    is_continued: bool,
}

impl<'t, 'a> Expander<'_, 't, 'a> {
    fn expand(mut self, may_be_wrapper: bool) -> bool {
        let root = self.root;
        let rows_key = root.list_children().find(|child| {
            matches!(child.get_kind(), NodeKind::List | NodeKind::Map)
                && matches!(
                    &**child.get_key(),
                    "resourceSpans"
                        | "batches"
                        | "resourceLogs"
                        | "resourceMetrics"
                        | "processes"
                        | "alerts"
                        | "data"
                )
        });
        match rows_key.map(|node| (&**node.get_key(), node)) {
            Some(("resourceSpans" | "batches" | "resourceLogs" | "resourceMetrics", resources)) => {
                resources.list_children().for_each(|resource| self.expand_otlp(resource))
            }
            Some(("processes", _)) if root.find("spans").is_some() => self.expand_jaeger(root),
            Some(("data", data))
                if data.list_children().any(|trace| trace.find("processes").is_some()) =>
            {
                data.list_children().for_each(|trace| self.expand_jaeger(trace))
            }
            Some(("data", data)) if data.find("resultType").is_some() => {
                data.list_at("result").for_each(|series| self.expand_prometheus(series))
            }
            Some(("alerts", alerts)) => self.expand_alerts(alerts),
            Some(("data", data)) if let Some(alerts) = data.find("alerts") => {
                self.expand_alerts(alerts)
            }
            _ => match may_be_wrapper
                .then(|| find_wrapped_rows(root, root.get_range().len(), MAX_WRAPPER_DEPTH))
                .flatten()
            {
                Some(rows) => rows
                    .list_children()
                    .for_each(|row| self.emit(row, |fields| row.flatten_into(fields))),
                None => self.emit(root, |fields| root.flatten_into(fields)),
            },
        }
        self.is_continued
    }

    fn emit(&mut self, node: Node<'t, 'a>, fill: impl FnOnce(&mut Vec<Field<'a>>)) {
        if self.is_continued {
            self.fields.clear();
            fill(self.fields);
            let is_expanded = self.is_in_array || node.get_range() != self.root.get_range();
            self.is_continued = (self.visit)(JsonRow {
                range: node.get_range(),
                fields: self.fields,
                top_level: Some(self.root),
                is_expanded,
            });
        }
    }

    fn expand_alerts(&mut self, alerts: Node<'t, 'a>) {
        for alert in alerts.list_children() {
            self.emit(alert, |fields| {
                alert.flatten_into(fields);
                if fields.iter().all(|field| !field.name.ends_with("alertname")) {
                    fields.push(Field::new("alertname", ""));
                }
            });
        }
    }

    fn expand_otlp(&mut self, resource: Node<'t, 'a>) {
        let mut resource_fields = Vec::new();
        add_attributes(resource.list_at("resource.attributes"), &mut resource_fields);
        let list_nested_items = |node: Node<'t, 'a>| {
            node.list_children()
                .filter(|child| child.get_kind() == NodeKind::List)
                .flat_map(Node::list_children)
        };
        for item in list_nested_items(resource).flat_map(list_nested_items) {
            let mut points =
                item.list_children().flat_map(|data| data.list_at("dataPoints")).peekable();
            if points.peek().is_none() {
                self.emit(item, |fields| {
                    add_renamed(item, &OTLP_ITEM_FIELDS, fields);
                    if matches!(item.find_text("status.code"), Some("2" | "STATUS_CODE_ERROR")) {
                        fields.push(Field::new(
                            "error",
                            item.find("status.message")
                                .map_or("true".into(), |message| message.get_text().clone()),
                        ));
                    }
                    add_attributes(item.list_at("attributes"), fields);
                    fields.extend(resource_fields.iter().cloned());
                });
            }
            for point in points {
                self.emit(point, |fields| {
                    add_renamed(item, &[("name", "metric")], fields);
                    add_renamed(
                        point,
                        &[
                            ("timeUnixNano", "time"),
                            ("asDouble", "value"),
                            ("asInt", "value"),
                            ("sum", "value"),
                        ],
                        fields,
                    );
                    add_attributes(point.list_at("attributes"), fields);
                    fields.extend(resource_fields.iter().cloned());
                });
            }
        }
    }

    fn expand_jaeger(&mut self, trace: Node<'t, 'a>) {
        for span in trace.list_at("spans") {
            self.emit(span, |fields| {
                add_renamed(span, &JAEGER_SPAN_FIELDS, fields);
                span.list_at("references")
                    .take(1)
                    .for_each(|parent| add_renamed(parent, &[("spanID", "parent_id")], fields));
                let process = span
                    .find_text("processID")
                    .and_then(|id| trace.find("processes")?.find_child(id));
                process.or(span.find("process")).into_iter().for_each(|process| {
                    add_renamed(process, &[("serviceName", "service")], fields)
                });
                add_attributes(span.list_at("tags"), fields);
            });
        }
    }

    /// Emits the samples of a Prometheus series, or the entries of a Loki stream.
    fn expand_prometheus(&mut self, series: Node<'t, 'a>) {
        let labels = series.list_at("metric").chain(series.list_at("stream"));
        let to_field = |label: Node<'t, 'a>| {
            Field::new(
                if label.get_key() == "__name__" {
                    Cow::Borrowed("metric")
                } else {
                    label.get_key().clone()
                },
                label.get_text().clone(),
            )
        };
        let labels: Vec<_> = labels.map(to_field).collect();
        let value_name = if series.find("stream").is_some() { "message" } else { "value" };
        for sample in series.list_at("values").chain(series.find("value")) {
            self.emit(sample, |fields| {
                fields.extend(
                    ["time", value_name]
                        .into_iter()
                        .zip(sample.list_children())
                        .map(|(name, value)| Field::new(name, value.get_text().clone())),
                );
                fields.extend(labels.iter().cloned());
            });
        }
    }
}

const OTLP_ITEM_FIELDS: [(&str, &str); 11] = [
    ("traceId", "trace_id"),
    ("spanId", "span_id"),
    ("parentSpanId", "parent_id"),
    ("name", "operation"),
    ("startTimeUnixNano", "start_time"),
    ("endTimeUnixNano", "end_time"),
    ("timeUnixNano", "time"),
    ("observedTimeUnixNano", "observed_time"),
    ("severityText", "severity"),
    ("severityNumber", "severity_number"),
    ("body.stringValue", "message"),
];
const JAEGER_SPAN_FIELDS: [(&str, &str); 5] = [
    ("traceID", "trace_id"),
    ("spanID", "span_id"),
    ("operationName", "operation"),
    ("startTime", "start_time"),
    ("duration", "duration_us"),
];

fn add_renamed<'a>(
    node: Node<'_, 'a>,
    names: &[(&str, &'static str)],
    fields: &mut Vec<Field<'a>>,
) {
    fields.extend(
        names.iter().filter_map(|(path, name)| {
            Some(Field::new(*name, node.find(path)?.get_text().clone()))
        }),
    );
}

/// Adds `{"key": …, "value": …}` pairs. OTLP wraps each value in an object that names its type.
fn add_attributes<'t, 'a: 't>(
    attributes: impl Iterator<Item = Node<'t, 'a>>,
    fields: &mut Vec<Field<'a>>,
) {
    for attribute in attributes {
        if let (Some(key), Some(value)) = (attribute.find("key"), attribute.find("value")) {
            fields.push(Field::new(
                key.get_text().clone(),
                value.list_children().next().unwrap_or(value).get_text().clone(),
            ));
        }
    }
}

/// Finds the array of objects that occupies at least half of `document_bytes`.
fn find_wrapped_rows<'t, 'a>(
    node: Node<'t, 'a>,
    document_bytes: usize,
    depth: usize,
) -> Option<Node<'t, 'a>> {
    let largest = node.list_children().max_by_key(|child| child.get_range().len())?;
    match largest.get_kind() {
        _ if largest.get_range().len() * 2 < document_bytes => None,
        NodeKind::List => {
            largest.list_children().all(|row| row.get_kind() == NodeKind::Map).then_some(largest)
        }
        NodeKind::Map if depth > 1 => find_wrapped_rows(largest, document_bytes, depth - 1),
        _ => None,
    }
}

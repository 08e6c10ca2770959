//! Converts an alert to an anomaly: an increase in one metric of a component.

use blackboard_sources::{Alert, static_regex};

use super::naming::classify_metric;
use super::{Anomaly, convert_ratio_to_confidence, get_role};
use crate::component::ComponentNames;
use crate::finding::{abbreviate_message, format_time};
use crate::{Analyzer, Category, Finding, Role};

/// The ratio assumed for an alert that contains no values, or whose value rose from zero.
const DEFAULT_RATIO: f64 = 10.0;

pub(super) fn describe_alert(alert: &Alert, names: &ComponentNames) -> Option<Anomaly> {
    let component = alert
        .component
        .as_deref()
        .map(|name| names.normalize(name))
        .or_else(|| names.find_mentions(&alert.text).next())?;
    let text = alert.text.replace(component, "");
    // The alert name or metric comes first, and takes precedence over the free-text description.
    let category = text
        .split([':', '|'])
        .map(classify_metric)
        .find(|category| *category != Category::Other)
        .unwrap_or_default();
    let transition = static_regex!(r"(\d+(?:\.\d+)?)[^\d|]*(?:->|→| to )[^\d|]*(\d+(?:\.\d+)?)");
    let transitions = transition.find_ranges(&text).filter_map(|range| {
        let [before, after] =
            transition.find_groups(&text[range])?.map(|number| number.parse::<f64>().ok());
        before.zip(after)
    });
    let largest =
        transitions.max_by(|left, right| (left.1 - left.0).total_cmp(&(right.1 - right.0)));
    let increase = largest.map(|(before, after)| (after - before).abs());
    let ratio = largest
        .filter(|(before, after)| *before > 0.0 && after > before)
        .map_or(DEFAULT_RATIO, |(before, after)| after / before);
    let role = get_role(category);
    let (interpretation, confidence) = match category {
        Category::Traffic => ("", 0.2),
        Category::Network => {
            (" for network loss or delay", convert_ratio_to_confidence(role, DEFAULT_RATIO))
        }
        _ if role == Role::Fault => {
            ("", convert_ratio_to_confidence(role, ratio.min(DEFAULT_RATIO)))
        }
        _ => ("", convert_ratio_to_confidence(role, ratio)),
    };
    let time_suffix = alert.time.map_or_default(|time| format!(" at {}", format_time(time)));
    let statement = format!(
        "An alert fired on {component}{time_suffix}{interpretation}: \"{}\".",
        abbreviate_message(&alert.text, 200)
    );
    let mut finding = Finding::new(Analyzer::Metrics, "alert", component, statement)
        .with_classification(role, category, confidence)
        .with_quotes([alert.location])
        .with_timeline_event(
            alert.time,
            format!("alert on {component}: {}", abbreviate_message(&alert.text, 60)),
        );
    finding.signal.latency_increase = increase.filter(|_| category == Category::Latency);
    finding.keywords = text;
    Some(Anomaly {
        finding,
        metric_name: format!("alert on {category:?}"),
        increase: increase.filter(|_| category == Category::Network),
        is_saturated: false,
        start_second: None,
    })
}

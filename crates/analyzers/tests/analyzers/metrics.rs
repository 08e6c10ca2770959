//! Shifts of series, in every layout of a table.

use fastrand::Rng;
use serde_json::json;

use crate::incident::{START_SECOND, diagnose_files, format_time};

const COMPONENTS: [&str; 3] = ["gateway", "search", "index"];
const METRICS: [(&str, f64); 3] =
    [("cpu_percent", 20.0), ("memory_bytes", 4e8), ("latency_p99_ms", 80.0)];
const SAMPLE_COUNT: i64 = 60;

/// Returns the multiplier that the fault applies for a component, a metric and a sample index.
type Factor = fn(&str, &str, i64) -> f64;

fn generate_series(
    random: &mut Rng,
    factor: Factor,
) -> Vec<(&'static str, &'static str, Vec<f64>)> {
    let pairs = COMPONENTS
        .into_iter()
        .flat_map(|component| METRICS.map(|(metric, level)| (component, metric, level)));
    let generate = |(component, metric, level): (_, _, f64)| {
        let values = (0..SAMPLE_COUNT).map(|index| {
            (level * factor(component, metric, index) * (0.95 + 0.1 * random.f64())).round()
        });
        (component, metric, values.collect())
    };
    pairs.map(generate).collect()
}

/// The same series as a wide table, a long table and Prometheus's JSON.
fn format_layouts(series: &[(&str, &str, Vec<f64>)]) -> [String; 3] {
    let mut wide = series.iter().fold("time".to_owned(), |header, (component, metric, _)| {
        format!("{header},{component}_{metric}")
    });
    let mut long = "timestamp,service,metric,value\n".to_owned();
    for index in 0..SAMPLE_COUNT {
        wide += &format!("\n{}", format_time(index * 30));
        for (component, metric, values) in series {
            wide += &format!(",{}", values[index as usize]);
            long += &format!(
                "{},{component},{metric},{}\n",
                START_SECOND + index * 30,
                values[index as usize]
            );
        }
    }
    let to_result = |(component, metric, values): &(&str, &str, Vec<f64>)| {
        let samples: Vec<_> = values
            .iter()
            .zip(0..)
            .map(|(value, index)| json!([START_SECOND + index * 30, value.to_string()]))
            .collect();
        json!({"metric": {"__name__": metric, "service": component}, "values": samples})
    };
    let results: Vec<_> = series.iter().map(to_result).collect();
    [
        wide,
        long,
        json!({"status": "success", "data": {"resultType": "matrix", "result": results}})
            .to_string(),
    ]
}

#[test]
fn saturated_component_ranks_first_in_every_table_layout() {
    let factor: Factor = |component, metric, index| match (component, metric) {
        ("index", "cpu_percent") if index >= 40 => 4.7,
        (_, "latency_p99_ms") if index >= 40 => 12.0,
        _ => 1.0,
    };
    for table in format_layouts(&generate_series(&mut Rng::with_seed(1), factor)) {
        diagnose_files(&[("export", &table)]).assert_cause("index", "saturating its CPU");
    }
}

#[test]
fn linear_memory_growth_is_reported_as_cause() {
    let factor: Factor = |component, metric, index| match (component, metric) {
        ("search", "memory_bytes") => 1.0 + 0.25 * (index - 20).max(0) as f64,
        ("gateway", "latency_p99_ms") if index >= 50 => 20.0,
        _ => 1.0,
    };
    let [table, ..] = format_layouts(&generate_series(&mut Rng::with_seed(2), factor));
    diagnose_files(&[("export", &table)]).assert_cause("search", "memory");
}

#[test]
fn noise_and_single_spikes_give_no_confident_hypothesis() {
    for seed in 0..40 {
        let [table, ..] =
            format_layouts(&generate_series(&mut Rng::with_seed(seed), |_, _, index| {
                if index == 45 { 4.0 } else { 1.0 }
            }));
        assert!(!diagnose_files(&[("export", &table)]).is_solved(), "seed {seed}");
    }
}

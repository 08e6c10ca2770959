//! The evidence API and the arbitrator.

use std::time::UNIX_EPOCH;

use blackboard::{Confidence, Evidence};
use pyo3::prelude::*;
use serde_json::json;

use crate::{parse_json, to_python_error};

#[pyfunction]
pub fn check_evidence(evidence: &str) -> PyResult<()> {
    parse_json::<Evidence>(evidence).map(drop)
}

#[pyclass(module = "blackboard._native")]
pub struct Blackboard(blackboard::Blackboard);

#[pymethods]
impl Blackboard {
    #[new]
    fn new(request: String) -> Self {
        Self(blackboard::Blackboard::new(request))
    }

    fn write(&mut self, expert: &str, evidence: &str) -> PyResult<u32> {
        Ok(self.0.write_evidence(expert, parse_json(evidence)?).map_err(to_python_error)?.0)
    }

    /// Returns each entry with its Unix timestamp in seconds, as JSON.
    fn read(&self, expert: Option<&str>, scope: Option<&str>) -> String {
        let entries = self.0.read_evidence(expert, scope).into_iter();
        let pairs = entries.map(|timestamped| {
            (
                &timestamped.entry,
                timestamped.timestamp.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            )
        });
        json!(pairs.collect::<Vec<_>>()).to_string()
    }

    fn lock(&mut self) {
        self.0.lock();
    }

    fn synthesize(&self, min_confidence: Option<f64>) -> PyResult<String> {
        let mut arbitrator = self.0.arbitrator();
        if let Some(confidence) = min_confidence {
            arbitrator =
                arbitrator.min_confidence(Confidence::new(confidence).map_err(to_python_error)?);
        }
        let synthesis = arbitrator.synthesize_answer();
        let fields = json!({
            "solution": synthesis.solution(), "answers": synthesis.answers,
                "score": synthesis.score,
            "conflicts": synthesis.conflicts, "objection": synthesis.objection,
        });
        Ok(fields.to_string())
    }
}

//! The scripted model.

use pyo3::prelude::*;

use crate::parse_json;

/// A model that returns scripted replies, in order for each actor.
#[pyclass(frozen, module = "blackboard._native")]
pub struct Script(pub blackboard::Script);

#[pymethods]
impl Script {
    #[new]
    fn new() -> Self {
        Self(blackboard::Script::new())
    }

    /// The control unit selects these names.
    #[pyo3(signature = (*names))]
    fn selects(&self, names: Vec<String>) -> Self {
        Self(self.0.clone().selects(names.iter().map(String::as_str)))
    }

    /// A specialist adds an entry.
    fn adds(&self, specialist: &str, content: &str) -> Self {
        Self(self.0.clone().adds(specialist, content))
    }

    /// A specialist adds an entry with a quote from a source or a tool.
    fn quotes(&self, specialist: &str, content: &str, source: &str, quote: &str) -> Self {
        Self(self.0.clone().quotes(specialist, content, source, quote))
    }

    /// A specialist revises an entry.
    fn revises(&self, specialist: &str, entry: u32, content: &str, reason: &str) -> Self {
        Self(self.0.clone().revises(specialist, entry, content, reason))
    }

    /// A specialist retracts an entry.
    fn retracts(&self, specialist: &str, entry: u32, reason: &str) -> Self {
        Self(self.0.clone().retracts(specialist, entry, reason))
    }

    /// A specialist calls a tool.
    fn calls(&self, specialist: &str, tool: &str, arguments: &Bound<'_, PyAny>) -> PyResult<Self> {
        let json: String =
            arguments.py().import("json")?.call_method1("dumps", (arguments,))?.extract()?;
        Ok(Self(self.0.clone().calls(specialist, tool, parse_json(&json)?)))
    }

    /// The critic objects.
    fn objects(&self, objection: &str, best_candidate: &str) -> Self {
        Self(self.0.clone().objects(objection, best_candidate))
    }

    /// The critic finds a solution, which rests on these entries.
    #[pyo3(signature = (solution, *entries))]
    fn solves(&self, solution: &str, entries: Vec<u32>) -> Self {
        Self(self.0.clone().solves_from(solution, &entries))
    }

    /// A specialist or a role replies with exactly this text.
    fn says(&self, actor: &str, text: &str) -> Self {
        Self(self.0.clone().says(actor, text))
    }

    /// Every prompt so far, in order.
    #[getter]
    fn prompts(&self) -> Vec<String> {
        self.0.requests().into_iter().map(|request| request.prompt).collect()
    }
}

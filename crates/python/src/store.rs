//! Exposes stored runs to Python.

use std::path::PathBuf;

use blackboard::{Error, Ledger};
use pyo3::prelude::*;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::engine::{Engine, serialize_outcome};
use crate::to_python_error;

#[pyclass(frozen, module = "blackboard._native")]
pub struct Store {
    pub store: blackboard::Store,
    runtime: &'static Runtime,
}

fn block_without_gil<T: Send>(
    py: Python<'_>,
    runtime: &Runtime,
    future: impl Future<Output = Result<T, Error>> + Send,
) -> PyResult<T> {
    py.detach(|| runtime.block_on(future)).map_err(to_python_error)
}

impl Store {
    fn load_stored_run(&self, py: Python<'_>, run: &str) -> PyResult<Ledger> {
        block_without_gil(py, self.runtime, self.store.ledger(run))
    }
}

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python<'_>, engine: &Engine, location: Option<PathBuf>) -> PyResult<Self> {
        let store = match location {
            Some(location) => {
                block_without_gil(py, engine.runtime, blackboard::Store::open(location))
            }
            None => block_without_gil(py, engine.runtime, blackboard::Store::open_default()),
        };
        Ok(Self { store: store?, runtime: engine.runtime })
    }

    fn runs(&self, py: Python<'_>, limit: u32) -> PyResult<String> {
        Ok(json!(block_without_gil(py, self.runtime, self.store.list_runs(limit))?).to_string())
    }

    fn outcome(&self, py: Python<'_>, run: &str) -> PyResult<String> {
        Ok(serialize_outcome(&self.load_stored_run(py, run)?.build_outcome()).to_string())
    }

    fn records(&self, py: Python<'_>, run: &str) -> PyResult<String> {
        Ok(json!(self.load_stored_run(py, run)?.get_records()).to_string())
    }

    fn report(&self, py: Python<'_>, run: &str, transcript: bool) -> PyResult<String> {
        let stored_run = self.load_stored_run(py, run)?;
        block_without_gil(py, self.runtime, async {
            let quotes = if transcript { Some(stored_run.check_citations().await?) } else { None };
            Ok(blackboard_server::render_html_report(&stored_run, quotes.as_deref())?)
        })
    }

    fn delete(&self, py: Python<'_>, run: &str) -> PyResult<()> {
        block_without_gil(py, self.runtime, self.store.delete(run)).map(drop)
    }
}

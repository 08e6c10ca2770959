//! The native extension module of the Python package. Values are exchanged as JSON.
//!
//! Rust threads never call into Python. Records, results and calls to the user's functions go
//! through one queue that a Python thread drains, so the interpreter can exit at any time.

mod engine;
mod evidence;
mod functions;
mod script;
mod store;
mod team;

use pyo3::prelude::*;
use serde::de::DeserializeOwned;

/// Inference allocates and frees large buffers, which the system's allocator maps anew each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::import_exception!(blackboard._errors, BadInput);
pyo3::import_exception!(blackboard._errors, StoreError);

fn to_python_error(error: impl Into<blackboard::Error>) -> PyErr {
    match error.into() {
        error @ blackboard::Error::Store(_) => StoreError::new_err(error.to_string()),
        error => BadInput::new_err(error.to_string()),
    }
}

fn parse_json<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    let value: serde_json::Value =
        serde_json::from_str(json).map_err(|error| BadInput::new_err(error.to_string()))?;
    serde_path_to_error::deserialize(value).map_err(|error| BadInput::new_err(error.to_string()))
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        engine::{Engine, Handle},
        evidence::{Blackboard, check_evidence},
        script::Script,
        store::Store,
        team::Team,
    };

    #[pyfunction]
    fn version() -> &'static str {
        env!("CARGO_PKG_VERSION")
    }

    #[pyfunction]
    fn main(py: Python<'_>, argv: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| blackboard_cli::main(argv))
    }
}

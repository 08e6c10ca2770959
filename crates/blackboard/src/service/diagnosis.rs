//! Starts a diagnosis of uploaded files, or of a served team's sources.

use std::sync::Arc;

use blackboard_core::BadInput;
use blackboard_sources::parse_time_argument;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Accepted, Service, ServiceError};
use crate::runtime::start::RunContext;
use crate::team::Team;
use crate::text::DIAGNOSIS_PROBLEM;

/// A request to diagnose an incident.
#[derive(Debug, Clone, Default)]
pub struct DiagnosisRequest {
    /// The name of a served team. Defaults to the first.
    pub team: Option<String>,
    /// A description of the incident.
    pub problem: Option<String>,
    /// When the incident began; detected by default.
    pub onset: Option<String>,
    /// The name and content of each file. If there are any, they replace the team's shared sources.
    pub files: Vec<(String, Arc<[u8]>)>,
}

impl Service {
    /// Starts a diagnosis, which needs no model if the served team has none.
    /// Requests with the same `idempotency_key` return the same run.
    pub async fn diagnose(
        &self,
        request: DiagnosisRequest,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted, ServiceError> {
        let served_team = self.find_served_team(request.team.as_deref())?;
        if self.should_enqueue && !request.files.is_empty() {
            let cause = "this server's runs execute on workers, which cannot read uploaded files";
            return Err(ServiceError::Conflict(BadInput::new(
                cause,
                "send them to a server without workers",
            )));
        }
        let problem = request.problem.clone().unwrap_or(DIAGNOSIS_PROBLEM.to_owned());
        let idempotency_key = idempotency_key.map(|key| {
            let files = request
                .files
                .iter()
                .map(|(name, content)| json!([name, hex::encode(Sha256::digest(content))]));
            (key, json!([problem, request.onset, files.collect::<Value>()]))
        });
        let mut team = configure_diagnosis(served_team.team.clone(), request)
            .and_then(|team| team.resolve_for_problem(&problem))
            .map_err(ServiceError::Invalid)?;
        // A reused run would not have the id that is derived from `idempotency_key`.
        team.settings.is_fresh |= idempotency_key.is_some();
        let execute = |context: RunContext| context.solve(team, problem);
        self.start_idempotent(served_team, idempotency_key, execute).await
    }
}

fn configure_diagnosis(mut team: Team, request: DiagnosisRequest) -> Result<Team, BadInput> {
    let onset = request.onset.as_deref().map(parse_time_argument).transpose();
    let onset = onset.map_err(|error| BadInput::new(error.to_string(), "correct `onset`"))?;
    if !request.files.is_empty() {
        team.sources.clear();
        team.scope = Default::default();
    }
    team.scope.onset = onset.or(team.scope.onset);
    for (name, content) in request.files {
        let segments =
            name.split(['/', '\\']).filter(|segment| !matches!(*segment, "" | "." | ".."));
        let name = Some(segments.collect::<Vec<_>>().join("/")).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| "file".to_owned());
        let is_unused =
            |candidate: &String| team.uploads.iter().all(|(other, _)| other != candidate);
        let mut candidates =
            std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}#{number}")));
        team.uploads.extend(candidates.find(is_unused).map(|name| (name, content)));
    }
    team.narrow_window(None, None)?.for_diagnosis()
}

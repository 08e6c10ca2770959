//! Hashes a run's inputs, so that the store can find a reusable run.

use std::collections::BTreeMap;
use std::sync::Arc;

use blackboard_analyzers::Analyzer;
use blackboard_sources::{Source, Window, get_time_zone_id};
use serde_json::json;

use super::source_snapshot::SourceSnapshot;
use crate::experts::SourceExpert;
use crate::hash::{VERSION, hash_parts};
use crate::paths::get_file_name;
use crate::runs::source_ref::SourceScope;
use crate::team::Team;
use crate::team::routing::BuiltinRouting;
use crate::team::settings::Settings;

/// Hashes every input that can affect a run's result. Returns `None` if `team` has no store, or has
/// user-defined code or tools, which may be nondeterministic.
pub(crate) fn hash_inputs(
    team: &Team,
    problem: &str,
    snapshot: Option<&SourceSnapshot>,
) -> Option<String> {
    let format_limits = || json!([team.settings.rounds, team.settings.budget]).to_string();
    let format_read_options = || {
        json!([snapshot.map(|_| get_time_zone_id()), format_scope(&team.scope), team.is_diagnosis])
            .to_string()
    };
    (team.store.is_some() && is_repeatable(team) && !team.has_transient_sources()).then(|| {
        hash_parts(&[
            VERSION,
            &hash_team(team, snapshot),
            &format_limits(),
            &format_read_options(),
            problem.trim(),
        ])
    })
}

/// Returns the queue name for the workers that serve `team`. It must be equal on every host, so
/// only the file names of the sources are hashed.
pub(crate) fn hash_queue_name(team: &Team) -> String {
    let names: Vec<_> = team.list_source_paths().map(|path| get_file_name(path)).collect();
    hash_parts(&[&hash_team(&team.clone().window(Window::default()), None), &names.join("\n")])
}

fn is_repeatable(team: &Team) -> bool {
    team.resources
        .values()
        .all(|resources| resources.tools.is_empty() && resources.servers.is_empty())
        && team.experts.iter().all(|(_, expert)| expert.get_builtin_id().is_some())
        && team.list_model_actors().all(|actor| {
            team.get_model(actor).is_ok_and(|model_handle| model_handle.identity.is_some())
        })
}

/// Hashes `team` and its sources, excluding the limits and the engine version. User-defined code is
/// identified by its name.
pub(crate) fn hash_team(team: &Team, snapshot: Option<&SourceSnapshot>) -> String {
    let model_handles = team.list_model_actors().filter_map(|actor| team.get_model(actor).ok());
    let models: Vec<_> =
        model_handles.map(|model_handle| (&model_handle.name, &model_handle.identity)).collect();
    let experts: Vec<_> =
        team.experts.iter().map(|(name, expert)| (name, expert.get_builtin_id())).collect();
    let resource_keys = team.resources.iter().map(|(name, resources)| {
        let tools: Vec<_> = resources.tools.iter().map(|tool| &tool.spec).collect();
        // Queue names are stored, and store format 1 hashes a boolean here: true for the logs
        // expert.
        let expert = match resources.source_expert {
            None => json!(false),
            Some(SourceExpert::Analyzer(Analyzer::Logs)) => json!(true),
            Some(other) => json!(other.get_name()),
        };
        (name, expert, tools, resources.servers.len())
    });
    let list_names = |sources: &[Arc<Source>]| {
        sources.iter().map(|source| source.origin.name.clone()).collect::<Vec<_>>()
    };
    let sources = snapshot.map(|snapshot| {
        let specialist_sources: BTreeMap<_, _> = snapshot
            .by_specialist
            .iter()
            .map(|(specialist, sources)| (specialist, list_names(sources)))
            .collect();
        (&snapshot.source_refs, list_names(&snapshot.shared), specialist_sources)
    });
    // Exhaustive destructuring makes a new `Settings` field a compile error here.
    let Settings {
        mode,
        min_confidence,
        evidence,
        sampling,
        reading,
        rounds: _,
        budget: _,
        is_fresh: _,
        speculate: _,
    } = team.settings;
    let hashed_fields = (
        (&team.roles, team.solution_schema.iter().flatten().next()),
        (&team.members, &team.prompts, team.builtin_routing == BuiltinRouting::Never),
        (models, experts, resource_keys.collect::<Vec<_>>(), sources),
        (mode, min_confidence, evidence, sampling.temperature, sampling.seed, reading),
        team.stored_team_file
            .as_ref()
            .filter(|_| !is_repeatable(team))
            .map(|team_file| team_file.get_specialists()),
    );
    hash_parts(&[&json!(hashed_fields).to_string()])
}

/// Converts paths lossily, because JSON requires UTF-8.
pub(crate) fn format_scope(scope: &SourceScope) -> String {
    let baselines: Vec<_> = scope.baselines.iter().map(|path| path.to_string_lossy()).collect();
    json!([scope.onset, baselines, scope.excluded_globs]).to_string()
}

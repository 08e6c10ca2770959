//! Builds the team of each arm.

use blackboard_core::{BadInput, Kind, Member, Mode, Role, Roster, Template, suggest_name};

use super::Question;
use crate::team::Team;
use crate::team::resolved::ResolvedTeam;
use crate::team::resources::{OverviewSize, SpecialistResources};
use crate::team::routing::BuiltinRouting;

const AGENT_NAME: &str = "agent";

/// Adds the facts and sources of `question` to `team`. Named specialists that `team` lacks are
/// added, and replace the default team's members except its checkers.
pub(super) fn attach_question_sources(
    mut team: Team,
    question: &Question,
) -> Result<Team, BadInput> {
    let owners = question.sources.iter().filter_map(|(owner, _)| owner.as_ref());
    for name in question.facts.keys().chain(owners) {
        if team.builtin_routing != BuiltinRouting::Never {
            team.members.retain(|member| member.kind == Kind::Checker);
            team.builtin_routing = BuiltinRouting::Never;
        }
        if !team.members.iter().any(|member| Roster::is_same_name(&member.name, name)) {
            team = team.specialist(name, format!("holds what is known of {name}"));
        }
    }
    for (name, text) in &question.facts {
        team = team.facts_for(name, &format!("{name}.txt"), text);
    }
    team = question.sources.iter().fold(team, |team, (owner, path)| match owner {
        Some(owner) => team.source_for(owner, path),
        None => team.source(path),
    });
    let Some(cause) = &question.known_cause else { return Ok(team) };
    team.scope.onset = cause.scope.onset.or(team.scope.onset);
    team.scope.baselines.extend(cause.scope.baselines.iter().cloned());
    team.for_diagnosis()
}

/// Builds a team of only the analyzers, with all sources of `team`.
pub(super) fn build_analyzer_team(team: &Team) -> Result<Team, BadInput> {
    let mut analyzers = Team::analyzers();
    analyzers.sources = team.list_source_paths().cloned().collect();
    analyzers.scope = team.scope.clone();
    analyzers.store = team.store.clone();
    analyzers.settings = team.settings;
    analyzers.mode(Mode::Witness).for_diagnosis()
}

/// Builds a single-witness team with the default model and the limits of `team`.
pub(super) fn build_witness(team: &Team, name: &str, prompt: &str) -> Result<Team, BadInput> {
    let mut witness = Team::witnesses().specialist(name, "works alone");
    witness.model = team.model.clone();
    witness.store = team.store.clone();
    witness.settings = team.settings;
    Ok(witness
        .mode(Mode::Witness)
        .prompt(Role::Specialist, Template::new(Role::Specialist, prompt)?))
}

/// Builds one agent with every source and tool of `team`, and the combined overview size of its
/// specialists that have sources.
pub(super) fn build_single_agent(team: &Team) -> Result<Team, BadInput> {
    let mut agent = build_witness(team, AGENT_NAME, include_str!("../../prompts/agent.md"))?;
    let mut merged = SpecialistResources::default();
    for resources in team.resources.values() {
        merged.sources.extend(resources.sources.clone());
        merged.facts.extend(resources.facts.clone());
        merged.tools.extend(resources.tools.clone());
        merged.servers.extend(resources.servers.clone());
    }
    merged.overview_size = match team.builtin_routing {
        BuiltinRouting::Never => OverviewSize::Multiple(
            team.resources.values().filter(|resources| resources.has_sources()).count(),
        ),
        _ => OverviewSize::PerAnalyst,
    };
    agent.sources = team.sources.clone();
    agent.solution_schema = team.solution_schema.clone();
    agent.scope = team.scope.clone();
    agent.resources.insert(AGENT_NAME.to_owned(), merged);
    agent.check().map(|_| agent)
}

/// Removes the role or specialist `name` from `team`.
pub(super) fn build_ablated_team(mut team: Team, name: &str) -> Result<Team, BadInput> {
    let matches_name = |other: &str| Roster::is_same_name(other, name);
    let rules = ResolvedTeam::new(&team)?.rules;
    let roles =
        rules.roles.iter().filter(|role| **role != Role::Specialist && rules.mode == Mode::Board);
    // The default team's specialists are unknown until its run starts.
    let is_fixed =
        team.builtin_routing == BuiltinRouting::Never && !rules.roles.contains(&Role::Recruiter);
    let members =
        rules.roster.list_specialists().filter(|_| is_fixed).map(|Member { name, .. }| &**name);
    let known_names: Vec<_> = roles.clone().map(|role| role.get_name()).chain(members).collect();
    if !known_names.iter().any(|known_name| matches_name(known_name)) {
        let cause = format!("the team has no `{name}` to switch off");
        return Err(BadInput::new(cause, suggest_name(name, &known_names)));
    }
    team.stored_team_file = None;
    if let Some(role) = roles.copied().find(|role| matches_name(role.get_name())) {
        team.roles.remove(&role);
        if !Role::OPTIONAL.contains(&role) {
            return Ok(team);
        }
    }
    team.members.retain(|member| !matches_name(&member.name));
    team.actor_models.retain(|(owner, _)| !matches_name(owner));
    team.experts.retain(|(owner, _)| !matches_name(owner));
    team.resources.retain(|owner, _| !matches_name(owner));
    Ok(team.evidence(rules.form == blackboard_core::ReplyFormat::Evidence))
}

//! Validates a [`Team`] into the immutable form that a run executes.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use blackboard_core::{
    BadInput, CONTROL, Confidence, Kind, Mode, ReplyFormat, Role, Roster, Rules, Usage,
};
use blackboard_models::ModelHandle;

use super::Team;
use super::settings::Settings;
use crate::collectors::LiveSource;
use crate::experts::SourceExpert;
use crate::experts::expert::AnyExpert;

/// A validated team. It is the only form of a team that a run's calls see.
pub(crate) struct ResolvedTeam {
    pub rules: Rules,
    pub settings: Settings,
    /// The model of each specialist and role that uses one.
    pub models: Vec<(String, Arc<ModelHandle>)>,
    /// The model of the specialists that a recruiter adds.
    pub default_model: Option<Arc<ModelHandle>>,
    pub experts: Vec<(String, Arc<dyn AnyExpert>)>,
}

impl ResolvedTeam {
    pub fn new(team: &Team) -> Result<Self, BadInput> {
        let rules = build_rules(team)?;
        let resolve_model =
            |actor: &str| Ok((actor.trim().to_owned(), team.get_model(actor)?.clone()));
        Ok(Self {
            rules,
            settings: team.settings,
            models: team.list_model_actors().map(resolve_model).collect::<Result<_, BadInput>>()?,
            default_model: team.model.clone(),
            experts: team.experts.clone(),
        })
    }

    pub fn get_model(&self, actor: &str) -> Result<&ModelHandle, BadInput> {
        let assigned = self.models.iter().find(|(name, _)| Roster::is_same_name(name, actor));
        assigned
            .map(|(_, model)| &**model)
            .or(self.default_model.as_deref())
            .ok_or_else(|| report_missing_model(actor))
    }

    pub fn get_expert(&self, actor: &str) -> Option<&dyn AnyExpert> {
        let found = self.experts.iter().find(|(name, _)| Roster::is_same_name(name, actor));
        found.map(|(_, expert)| expert.as_ref())
    }
}

pub(super) fn report_missing_model(actor: &str) -> BadInput {
    BadInput::new(
        format!("no model is named for `{actor}`"),
        "name one as PROVIDER/NAME with `model`, in the team file or in BLACKBOARD_MODEL",
    )
    .with_settings(&["model"])
}

fn build_rules(team: &Team) -> Result<Rules, BadInput> {
    let roster = Roster::new(team.members.iter().cloned())?;
    let rounds = NonZeroU32::new(team.settings.rounds).ok_or_else(|| {
        BadInput::new(
            "the maximum number of rounds is 0",
            "allow at least 1 round; the default is 8",
        )
    })?;
    team.settings.check()?;
    check_resources(team, &roster)?;
    check_roles(team, &roster)?;
    team.list_model_actors().try_for_each(|actor| team.get_model(actor).map(drop))?;
    if team.settings.budget.cost_usd.is_some() {
        check_prices(team)?;
    }
    for (name, _) in &team.actor_models {
        if !team.roles.iter().any(|role| Roster::is_same_name(name, role.get_name()))
            && !Roster::is_same_name(name, CONTROL)
            && roster.find(name).is_none_or(|member| member.kind != Kind::Model)
        {
            let cause = format!("`{name}` is given a model, but is not a specialist that uses one");
            return Err(BadInput::new(cause, "name a specialist or a role of this team"));
        }
    }
    let Settings { mode, evidence, min_confidence, .. } = team.settings;
    let needs_links = [Role::Planner, Role::Resolver].iter().any(|role| team.roles.contains(role));
    let is_active = |role: &&Role| **role != Role::Recruiter || !team.has_sources_or_tools();
    Ok(Rules {
        roles: team.roles.iter().filter(is_active).copied().collect(),
        shape: team.solution_schema.clone().transpose()?,
        roster: Arc::new(roster),
        prompts: team.prompts.clone(),
        form: match mode {
            Mode::Witness => ReplyFormat::Witness,
            Mode::Board if evidence || needs_links => ReplyFormat::Evidence,
            Mode::Board => ReplyFormat::Plain,
        },
        mode,
        rounds,
        min_confidence: Confidence::new(min_confidence)?,
        passed_over: Vec::new(),
        is_diagnosis: team.is_diagnosis,
        desks: BTreeMap::new(),
    })
}

fn check_resources(team: &Team, roster: &Roster) -> Result<(), BadInput> {
    let reject = |cause: String, help| Err(BadInput::new(cause, help));
    for (name, resources) in &team.resources {
        let has_tools = !resources.tools.is_empty() || !resources.servers.is_empty();
        match roster.list_specialists().find(|member| Roster::is_same_name(&member.name, name)) {
            None => {
                return reject(
                    format!("`{name}` has sources or tools, but is not a specialist"),
                    "name a specialist of this team",
                );
            }
            Some(member) if has_tools && member.kind != Kind::Model => {
                return reject(
                    format!("expert `{name}` cannot have tools"),
                    "only a model calls tools",
                );
            }
            Some(_)
                if matches!(resources.source_expert, Some(SourceExpert::Analyzer(_)))
                    && !resources.has_sources()
                    && !team.has_shared_sources()
                    && !team.is_resumed =>
            {
                let cause = format!("`{name}` reads sources, but has none");
                let help = "give it sources of its own, or name shared ones with `sources`";
                return Err(BadInput::new(cause, help).with_settings(&["sources"]));
            }
            Some(_) => {}
        }
    }
    for path in team.list_source_paths().chain(&team.scope.baselines) {
        if LiveSource::parse(path)?.is_none()
            && path.as_os_str() != "-"
            && !team.is_resumed
            && let Err(error) = path.metadata()
        {
            return reject(
                format!("source {}: {error}", path.display()),
                "check the path and its permissions",
            );
        }
    }
    Ok(())
}

fn check_roles(team: &Team, roster: &Roster) -> Result<(), BadInput> {
    for name in team.list_optional_roles().map(Role::get_name) {
        if roster.find(name).is_some() {
            let cause = format!("the team has a {name}, and a specialist of that name");
            return Err(BadInput::new(cause, "rename the specialist"));
        }
        if team.settings.mode == Mode::Witness && name != Role::Recruiter.get_name() {
            let cause = format!("a {name} requires rounds, and witness mode has none");
            let help = "set `mode` to board, or remove the role";
            return Err(BadInput::new(cause, help).with_settings(&["mode"]));
        }
    }
    Ok(())
}

pub(crate) fn check_prices(team: &Team) -> Result<(), BadInput> {
    let mut handles = team.list_model_actors().filter_map(|actor| team.get_model(actor).ok());
    let Some(ModelHandle { name, .. }) = handles
        .find(|handle| handle.model.cost(&Usage::default()).is_none())
        .map(|handle| &**handle)
    else {
        return Ok(());
    };
    Err(BadInput::new(
        format!("there is a limit on cost, but the price of {name} is not known"),
        format!(
            "in the team file, under [models.{name:?}], set price = {{ input = 1.0, output = 5.0 }} in US dollars per million tokens"
        ),
    ))
}

//! Shows the team that a run would have, and estimates its first round, with no model call.

use blackboard_core::reply::MAX_SELECTED;
use blackboard_core::{Kind, Member, Mode, Outcome, Role, RunEngine, RunId, Usage};

use crate::error::Error;
use crate::runtime::source_snapshot::SourceSnapshot;
use crate::runtime::start::{PreparedRun, RunContext};
use crate::team::Team;
use crate::team::routing::BuiltinRouting;

/// The assumed size of each reply.
const REPLY_TOKENS: u64 = 200;

/// The team that a run would have.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Preview {
    /// The members, including the critic.
    pub members: Vec<Member>,
    /// Whether a model call would generate other specialists for the problem.
    pub is_generated: bool,
    /// The estimated usage up to the end of round 1, if the largest prompts are selected, no tool
    /// is called, and each reply has 200 tokens.
    pub first_round: Usage,
    /// The warnings about the sources.
    pub warnings: Vec<String>,
}

impl Team {
    /// Reads the sources and returns the team that would solve `problem`. It runs only the
    /// analyzers, and neither loads a model nor starts an MCP server.
    pub async fn preview(&self, problem: &str) -> Result<Preview, Error> {
        let mut team = self.resolve_for_problem(problem)?;
        team.resources.values_mut().for_each(|resources| resources.servers.clear());
        let snapshot = SourceSnapshot::load_for_team(&team, &[]).await?;
        let (team, prepared_run) = PreparedRun::open(team, snapshot.clone(), Some(problem)).await?;
        let context = RunContext { source_snapshot: snapshot, ..RunContext::default() };
        let analysis = run_analyzers(team, context, problem).await?;
        let rules = prepared_run.build_rules(problem);
        let engine = RunEngine::new(RunId(String::new()), rules.clone(), problem)?;

        let (mut usage, mut selectable) = (Usage::NOTHING, Vec::new());
        let findings = analysis.iter().flat_map(|outcome| outcome.board.findings());
        for request in engine.build_first_requests(findings) {
            let actor = &request.call_id.actor;
            let call = prepared_run.team.get_model(actor)?.estimate_usage(&request, REPLY_TOKENS);
            let reports_first = rules.desks.get(actor).is_some_and(|context| context.reports_first);
            if rules.mode == Mode::Witness || request.role == Role::Control || reports_first {
                usage += call;
            }
            selectable.extend(
                (rules.mode == Mode::Board && request.role != Role::Control).then_some(call),
            );
        }
        selectable.sort_by_key(|call| std::cmp::Reverse(call.input_tokens));
        selectable.into_iter().take(MAX_SELECTED).for_each(|call| usage += call);
        Ok(Preview {
            members: rules.roster.get_members().to_vec(),
            is_generated: rules.roles.contains(&Role::Recruiter),
            first_round: usage,
            warnings: prepared_run.tool_registry.warnings,
        })
    }
}

/// Runs the analyzers of `team`, whose findings every prompt includes. `None` if it has none.
async fn run_analyzers(
    mut team: Team,
    context: RunContext,
    problem: &str,
) -> Result<Option<Outcome>, Error> {
    team.resources.retain(|_, resources| resources.source_expert.is_some());
    let mut members = std::mem::take(&mut team.members);
    members.retain(|member| member.kind != Kind::Model && team.get_resources(member).is_some());
    if members.is_empty() {
        return Ok(None);
    }
    let team = Team {
        members,
        experts: Vec::new(),
        actor_models: Vec::new(),
        roles: Role::list_default_roles(),
        builtin_routing: BuiltinRouting::Never,
        store: None,
        ..team
    };
    context.solve(team.mode(Mode::Witness), problem.to_owned()).await.map(Some)
}

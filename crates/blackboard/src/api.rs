//! The entry points of a [`Team`]: solve, resume, fork, batch and evaluate.

use std::path::PathBuf;

use blackboard_core::{BadInput, Event, Fault, FaultKind, Kind, Member, Mode, Outcome, Role};
use futures::Stream;

use crate::batch::cases::Case;
use crate::batch::{Batch, CaseResult, run_batch};
use crate::error::Error;
use crate::eval::{Eval, Question, Trial, run_evaluation};
use crate::runs::stored_run::Ledger;
use crate::runtime::fingerprint::hash_queue_name;
use crate::runtime::handle::Run;
use crate::runtime::resume::Fork;
use crate::runtime::start::RunContext;
use crate::team::Team;
use crate::team::routing::BuiltinRouting;
use crate::text::DIAGNOSIS_PROBLEM;

/// Finds the cause of an incident in files, directories or archives, with no model.
///
/// [`Team::diagnose_sources`] also takes an onset, a baseline, a store or a model.
pub async fn diagnose_sources(
    sources: impl IntoIterator<Item = impl Into<PathBuf>>,
) -> Result<Outcome, Error> {
    Team::analyzers().diagnose_sources(sources).await
}

impl Team {
    /// Solves a problem. Dropping the future cancels the run.
    pub async fn solve(&self, problem: impl AsRef<str>) -> Result<Outcome, Error> {
        let problem = problem.as_ref().to_owned();
        RunContext::default().solve(self.resolve_for_problem(&problem)?, problem).await
    }

    /// Starts a run and returns a handle that streams its records.
    pub fn start(&self, problem: impl AsRef<str>) -> Result<Run, BadInput> {
        let (team, problem) =
            (self.resolve_for_problem(problem.as_ref())?, problem.as_ref().to_owned());
        Ok(Run::new(|context| context.solve(team, problem)))
    }

    /// Finds the cause of an incident in `sources` and in the team's configured sources.
    pub async fn diagnose_sources(
        &self,
        sources: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Result<Outcome, Error> {
        sources
            .into_iter()
            .fold(self.clone(), Self::source)
            .for_diagnosis()?
            .solve(DIAGNOSIS_PROBLEM)
            .await
    }

    /// Resumes a stored run with this team's models, tools and limits. Completed calls are not
    /// repeated. A finished run returns its outcome, unless the limit that stopped it was raised. A
    /// witness run left unsolved by a limit or a failed turn continues as a fork.
    pub fn resume(&self, run: &str) -> Run {
        let (team, run) = (self.clone(), run.to_owned());
        Run::new(
            |context| async move { context.resume(team.load_stored_run(&run).await?, &team).await },
        )
    }

    /// Starts a new run from a stored run's board, with this team's models, tools and limits.
    pub fn fork(&self, run: &str, fork: Fork) -> Run {
        let (team, run) = (self.clone(), run.to_owned());
        Run::new(|context| async move {
            context.fork_run(&team.load_stored_run(&run).await?, fork, &team).await
        })
    }

    /// Starts a run that follows up on a stored run, with its problem and valid entries as context
    /// and this team's sources as they are now. If that run stopped for input, `question` is the
    /// reply.
    pub fn ask(&self, run: &str, question: &str) -> Run {
        let (team, run, question) = (self.clone(), run.to_owned(), question.to_owned());
        Run::new(|context| async move {
            let earlier = team.load_stored_run(&run).await?;
            context.ask(team, &earlier, &question).await
        })
    }

    async fn load_stored_run(&self, run: &str) -> Result<Ledger, Error> {
        let missing_store_error =
            || BadInput::new("the team has no store", "set one with `Team::store`");
        self.store.as_ref().ok_or_else(missing_store_error)?.ledger(run).await
    }

    /// Solves each case and yields the results in input order. Sources are read once per batch.
    ///
    /// Runs are Tokio tasks, which stop when the stream is dropped.
    pub async fn batch<S: Stream<Item = Case>>(
        &self,
        cases: S,
        batch: Batch,
    ) -> Result<impl Stream<Item = CaseResult> + use<S>, Error> {
        run_batch(self, cases, batch).await
    }

    /// Runs every arm on each question, and yields a question's trials when they complete. Stored
    /// runs are reused only to resume a stopped evaluation. [`Report`](crate::eval::Report)
    /// aggregates the trials.
    ///
    /// A question interrupted by the total budget yields an error instead, because its trials would
    /// be biased against the arms that run last.
    pub async fn eval(
        &self,
        questions: Vec<Question>,
        eval: Eval,
    ) -> Result<impl Stream<Item = Result<Vec<Trial>, BadInput>> + use<>, Error> {
        run_evaluation(self, questions, eval).await
    }

    /// Returns the specialists that the recruiter generates for `problem`. Makes no other call and
    /// stores nothing.
    pub async fn recruit(&self, problem: &str) -> Result<Vec<Member>, Error> {
        let mut team = self.clone().mode(Mode::Board).with(Role::Recruiter);
        team.builtin_routing = BuiltinRouting::Never;
        team.store = None;
        team.sources = Vec::new();
        team.resources.clear();
        let mut run = team.start(problem)?;
        while let Some(record) = run.next_record().await {
            match record.event {
                Event::Formed { roster, .. } => {
                    let specialists =
                        roster.list_specialists().filter(|member| member.kind == Kind::Model);
                    return Ok(specialists.cloned().collect());
                }
                Event::Failed { reason, .. } | Event::Spent { reason, .. } => {
                    let message = format!("the model failed to generate a team: {reason}");
                    return Err(Fault::new(FaultKind::Rejected, message).into());
                }
                _ => {}
            }
        }
        run.outcome().await.map(|_| Vec::new())
    }

    /// Whether a live worker on the team's store has an identical team, and so would execute its
    /// runs.
    pub async fn has_worker(&self) -> Result<bool, Error> {
        let job_queue = self.store.as_ref().and_then(|store| store.0.as_job_queue());
        let Some(job_queue) = job_queue else { return Ok(false) };
        Ok(job_queue.has_worker(&hash_queue_name(self)).await?)
    }
}

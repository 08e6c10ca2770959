//! Holds the sources and tools that each specialist can access during one run.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use blackboard_core::{
    Action, BadInput, CRITIC, Citation, CitationCheck, Kind, Mode, Roster, ShownText,
    SpecialistContext, ToolCall, ToolResult,
};
use blackboard_sources::{ShownLine, SourceKind, View, list_shown_lines};
use futures::future::join_all;
use serde_json::Value;

use super::source_snapshot::{
    OVERVIEW_TOKENS, OverviewRequest, SourceSnapshot, convert_source_error,
};
use crate::experts::{BoundSourceExpert, SourceExpert, create_citation};
use crate::task::run_blocking;
use crate::team::Team;
use crate::team::analysts::count_analysts;
use crate::team::resources::OverviewSize;
use crate::team::routing::BuiltinRouting;
use crate::tools::{Tool, create_calculator_tool, create_source_tools};

#[derive(Default)]
struct SpecialistTools {
    view: Option<View>,
    tools: Vec<Tool>,
    context: SpecialistContext,
}

#[derive(Default)]
pub(crate) struct ToolRegistry {
    specialists: BTreeMap<String, SpecialistTools>,
    is_masking_enabled: bool,
    pub warnings: Vec<String>,
}

impl ToolRegistry {
    /// Analyzes the sources and connects to the MCP servers. For a new run, which has a `problem`,
    /// also builds the overviews and derives the default team's members from the sources.
    pub async fn open_for_team(
        mut team: Team,
        snapshot: Option<Arc<SourceSnapshot>>,
        problem: Option<String>,
    ) -> Result<(Team, Self), BadInput> {
        let mut tool_registry = Self {
            is_masking_enabled: team.settings.reading.mask,
            warnings: team.warnings.clone(),
            ..Self::default()
        };
        if let Some(snapshot) = snapshot {
            (team, tool_registry) = run_blocking(move || {
                tool_registry.attach_sources(team, &snapshot, problem.as_deref())
            })
            .await
            .map_err(convert_source_error)?;
        }
        let member_resources: Vec<_> = team
            .members
            .iter()
            .filter_map(|member| Some((member.name.trim(), team.get_resources(member)?)))
            .collect();
        let max_timeout = team.settings.budget.time.map(|time| time / 2);
        let servers = member_resources.iter().flat_map(|(_, resources)| &resources.servers);
        let servers: Vec<_> = servers.map(|server| server.connect(max_timeout)).collect();
        let mut connected = join_all(servers).await.into_iter();
        for (name, resources) in member_resources {
            let mut tools = resources.tools.clone();
            for result in connected.by_ref().take(resources.servers.len()) {
                match result {
                    Ok((allowed, excluded)) => {
                        tools.extend(allowed);
                        let warning = format!(
                            "{name} is not given {}: not marked read-only, and not listed in `tools`",
                            excluded.join(", ")
                        );
                        tool_registry.warnings.extend((!excluded.is_empty()).then_some(warning));
                    }
                    Err(error) => {
                        let warning = tool_registry.mask_text(format!(
                            "an MCP server of {name} is not available: {error}"
                        ));
                        tool_registry.get_or_insert_specialist(name).context.overview +=
                            &format!("\n{warning}");
                        tool_registry.warnings.push(warning);
                    }
                }
            }
            if !tools.is_empty() {
                tool_registry.get_or_insert_specialist(name).tools.extend(tools);
            }
        }
        tool_registry.specialists.values_mut().for_each(SpecialistTools::finalize_tools);
        Ok((team, tool_registry))
    }

    fn get_or_insert_specialist(&mut self, name: &str) -> &mut SpecialistTools {
        self.specialists.entry(name.to_owned()).or_default()
    }

    /// Gives each specialist its view and tools and, if the run has a new `problem`, its overview.
    fn attach_sources(
        mut self,
        mut team: Team,
        snapshot: &SourceSnapshot,
        problem: Option<&str>,
    ) -> Result<(Team, Self), blackboard_sources::Error> {
        let shared_view = View::new(snapshot.shared.clone());
        let mut analyst_views = BTreeMap::new();
        if team.builtin_routing != BuiltinRouting::Never && problem.is_some() {
            (team, analyst_views) = team.replace_members_for_data(&shared_view);
        }
        if problem.is_some() && team.needs_model() {
            snapshot.prepare_for_overview();
        }
        let has_analyzers =
            team.resources.values().any(|resources| resources.source_expert.is_some());
        let (mut shared_overview, mut last_analysis) = (None, None);
        for member in
            team.members.clone().iter().filter(|member| !Roster::is_same_name(&member.name, CRITIC))
        {
            let name = member.name.trim();
            let resources = team.get_resources(member).cloned().unwrap_or_default();
            let own_sources =
                snapshot.by_specialist.get(&name.to_lowercase()).cloned().unwrap_or_default();
            let view = match own_sources.is_empty() {
                true => shared_view.clone(),
                false => View::new(own_sources.iter().chain(&snapshot.shared).cloned()),
            };
            // The `diagnosis` expert reads the board, so it needs no sources of its own.
            if view.get_sources().is_empty()
                && resources.source_expert != Some(SourceExpert::Diagnosis)
            {
                continue;
            }
            let analysis = last_analysis.insert(snapshot.analyze(&view)?).clone();
            let overview_count = match resources.overview_size {
                OverviewSize::Single => 1,
                OverviewSize::Multiple(count) => count,
                OverviewSize::PerAnalyst => count_analysts(&view),
            };
            let build_overview = |view: &View| {
                let request = OverviewRequest {
                    question: problem,
                    includes_findings: !has_analyzers,
                    tokens: OVERVIEW_TOKENS * overview_count.max(1) as u64,
                };
                snapshot.format_overview(view, &analysis, request)
            };
            let shown_view = analyst_views.get(name).unwrap_or(&view);
            let overview = match &shared_overview {
                _ if problem.is_none() || member.kind != Kind::Model => String::new(),
                _ if analyst_views.contains_key(name) || !own_sources.is_empty() => {
                    build_overview(shown_view)?
                }
                Some(cached) => String::clone(cached),
                None => shared_overview.insert(build_overview(&view)?).clone(),
            };
            let context = SpecialistContext {
                overview,
                tools: Vec::new(),
                reports_first: resources.source_expert.is_some() || !own_sources.is_empty(),
                is_analyzer: resources.source_expert.is_some(),
                can_add_several: !team.is_diagnosis
                    && team.settings.mode == Mode::Board
                    && shown_view
                        .get_sources()
                        .iter()
                        .any(|source| source.get_kind() == SourceKind::Diff),
            };
            if let Some(expert) = resources.source_expert {
                let bound = BoundSourceExpert {
                    expert,
                    view: view.clone(),
                    analysis,
                    answers_problem: team.is_diagnosis,
                };
                team.experts.push((name.to_owned(), Arc::new(bound)));
            }
            let mut tools = create_source_tools(&view);
            tools.extend(snapshot.live.create_tools(resources.sources.iter().chain(&team.sources)));
            *self.get_or_insert_specialist(name) =
                SpecialistTools { tools, view: Some(view), context };
        }
        let all_sources = View::new(
            snapshot.shared.iter().chain(snapshot.by_specialist.values().flatten()).cloned(),
        );
        self.warnings.extend(snapshot.list_warnings(&all_sources, last_analysis.as_deref())?);
        Ok((team, self))
    }

    pub fn get_specialist_contexts(&self) -> BTreeMap<String, Arc<SpecialistContext>> {
        self.specialists
            .iter()
            .map(|(name, specialist)| (name.clone(), Arc::new(specialist.context.clone())))
            .collect()
    }

    pub fn find_tool(&self, actor: &str, name: &str) -> Option<&Tool> {
        self.specialists.get(actor)?.tools.iter().find(|tool| tool.spec.name == name)
    }

    pub async fn call_tool(&self, actor: &str, call: &ToolCall) -> ToolResult {
        let result = match self.find_tool(actor, &call.name) {
            Some(tool) => {
                tracing::debug!(actor, tool_name = %tool.spec.name, "calling tool");
                tool.call(call.arguments.clone()).await
            }
            None if call.name.is_empty() => {
                Err("the call is malformed; check the tool's name and arguments".into())
            }
            None => Err("there is no such tool".into()),
        };
        ToolResult::new(
            result.map(|text| self.mask_text(text)).map_err(|text| self.mask_text(text)),
        )
    }

    pub async fn verify_citations(
        &self,
        actor: &str,
        citations: &[Citation],
        shown: ShownText<'_>,
    ) -> Vec<CitationCheck> {
        let Some(view) = self.specialists.get(actor).and_then(|specialist| specialist.view.clone())
        else {
            return vec![
                CitationCheck::Absent(
                    "it is in no tool's result, or is neither a whole line nor 12 characters long"
                        .into()
                );
                citations.len()
            ];
        };
        let (citation_count, citations) = (citations.len(), citations.to_vec());
        let results = shown.steps.iter().rev().flat_map(|step| &step.results);
        let outputs: Vec<_> = results.map(|result| result.text.clone()).collect();
        let (board, overview) = (shown.board.clone(), shown.overview.to_owned());
        let verify_all = move || {
            let quoted = board.entries().flat_map(|entry| &entry.evidence.cites);
            let mut lines: Vec<_> =
                outputs.iter().flat_map(|output| list_shown_lines(output)).collect();
            lines.extend(quoted.clone().filter_map(|cite| {
                Some(ShownLine { source: &cite.source, number: cite.line?, text: &cite.quote })
            }));
            lines.extend(list_shown_lines(&overview));
            let verify = |citation: &Citation| {
                // A prompt shows a quoted row with its column names, which the source lacks.
                let row = quoted.clone().find(|cite| {
                    !cite.cells.is_empty()
                        && cite.source == citation.source
                        && cite.format_quote() == citation.quote
                });
                let Citation { source, quote, line, .. } = row.unwrap_or(citation);
                let found = match line {
                    Some(_) => view.find_quote(source, quote, *line),
                    None => view.find_shown_quote(source, quote, &lines),
                };
                found.map_or_else(
                    |error| CitationCheck::Absent(error.to_string()),
                    |quote| CitationCheck::Found(create_citation(quote)),
                )
            };
            Ok::<_, std::io::Error>(citations.iter().map(verify).collect())
        };
        run_blocking(verify_all)
            .await
            .unwrap_or_else(|error| vec![CitationCheck::Absent(error.to_string()); citation_count])
    }

    pub fn mask_text(&self, text: String) -> String {
        mask_secrets(self.is_masking_enabled, text).0
    }

    /// Masks the secrets in every text field of an expert's `action`.
    pub fn mask_action(&self, action: &mut Action) {
        let mask = |text: &mut String| *text = self.mask_text(std::mem::take(text));
        if let Action::Revise { reason, .. }
        | Action::Retract { reason, .. }
        | Action::Abstain { reason } = action
        {
            mask(reason);
        }
        for (content, evidence) in action.list_written_mut() {
            [content].into_iter().chain(&mut evidence.method).for_each(mask);
            let metadata = evidence.metadata.iter_mut().map(|(key, value)| (key.as_str(), value));
            let mut values: Vec<_> =
                evidence.finding.iter_mut().map(|finding| ("", finding)).chain(metadata).collect();
            while let Some((key, value)) = values.pop() {
                let is_secret = |text: &str| {
                    self.is_masking_enabled && blackboard_sources::is_secret_field(key, text)
                };
                match value {
                    Value::String(text) if is_secret(text) => {
                        *value = blackboard_sources::MASK.into()
                    }
                    Value::Number(number) if is_secret(&number.to_string()) => {
                        *value = blackboard_sources::MASK.into()
                    }
                    Value::String(text) => mask(text),
                    Value::Array(items) => values.extend(items.iter_mut().map(|item| (key, item))),
                    Value::Object(fields) => {
                        values.extend(fields.iter_mut().map(|(key, value)| (key.as_str(), value)))
                    }
                    _ => {}
                }
            }
        }
    }
}

/// Returns `text`, masked if `is_masking_enabled`, and whether a secret was masked.
pub(crate) fn mask_secrets(is_masking_enabled: bool, text: String) -> (String, bool) {
    match is_masking_enabled.then(|| blackboard_sources::mask(&text)) {
        Some(Cow::Owned(masked_text)) => (masked_text, true),
        _ => (text, false),
    }
}

impl SpecialistTools {
    /// Adds the calculator and appends the tool's index to each duplicate tool name.
    fn finalize_tools(&mut self) {
        self.tools.push(create_calculator_tool());
        for (index, tool) in self.tools.iter_mut().enumerate() {
            if self.context.tools.iter().any(|other| other.name == tool.spec.name) {
                tool.spec.name += &format!("_{index}");
            }
            self.context.tools.push(tool.spec.clone());
        }
    }
}

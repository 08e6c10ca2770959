//! Parses a team file's `[[specialist]]` table, and adds it to a team.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use blackboard_analyzers::Analyzer;
use blackboard_core::{BadInput, Kind, Member};
use serde::Deserialize;

use super::Team;
use crate::collectors::resolve_source;
use crate::experts::expert::Expert;
use crate::experts::{Logic, Math, Security, SourceExpert};
use crate::tools::{Command, McpServer, Program, Tool};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Specialist {
    pub name: String,
    capability: Option<String>,
    pub model: Option<String>,
    builtin: Option<Builtin>,
    command: Option<Vec<String>>,
    /// Whether `command` has no side effects, so that an interrupted turn runs again.
    #[serde(default)]
    read_only: bool,
    scope: Option<String>,
    #[serde(default)]
    critical: bool,
    #[serde(default)]
    sources: Vec<PathBuf>,
    #[serde(default)]
    mcp: Vec<toml::Value>,
    #[serde(default)]
    tool: Vec<CommandTool>,
    #[serde(default)]
    env: Vec<String>,
    #[serde(default, deserialize_with = "blackboard_models::deserialize_duration")]
    timeout: Option<Duration>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Builtin {
    Kubernetes,
    Logs,
    Metrics,
    Traces,
    Postgres,
    Changes,
    Diagnosis,
    Math,
    Logic,
    Security,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct CommandTool {
    name: String,
    description: String,
    command: Vec<String>,
    /// The description of each parameter, by its name.
    #[serde(default)]
    parameters: BTreeMap<String, String>,
    #[serde(default)]
    read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Server {
    command: Option<Vec<String>>,
    url: Option<String>,
    token_env: Option<String>,
    #[serde(default)]
    headers_env: BTreeMap<String, String>,
    tools: Option<Vec<String>>,
}

impl Specialist {
    /// Whether the specialist reads sources, tools or MCP servers that other specialists cannot.
    pub fn has_private_data(&self) -> bool {
        !self.sources.is_empty() || !self.mcp.is_empty() || !self.tool.is_empty()
    }

    pub fn is_code_expert(&self) -> bool {
        self.builtin.is_some() || self.command.is_some()
    }

    pub fn add_to_team(&self, mut team: Team, directory: &Path) -> Result<Team, BadInput> {
        let name = &self.name;
        if [self.builtin.is_some(), self.command.is_some(), self.model.is_some()]
            .iter()
            .filter(|is_set| **is_set)
            .count()
            > 1
        {
            let cause = format!("`{name}` has more than one of `model`, `builtin` and `command`");
            return Err(BadInput::new(cause, "keep one"));
        }
        for path in &self.sources {
            team = team.source_for(name, resolve_source(directory, path));
        }
        for tool in &self.tool {
            team = team.tool_for(name, self.create_tool(tool, directory)?);
        }
        for server in self.parse_mcp_servers(directory).map_err(|cause| {
            let help = r#"write mcp = ["PROGRAM", "ARGUMENT"], or a list of tables with a `command` or a `url`"#;
            BadInput::new(format!("`mcp` of `{name}`: {}", cause.trim_end()), help)
        })? {
            team = team.mcp_for(name, server);
        }
        Ok(match (self.builtin, &self.command) {
            (None, None) => team.member(self.create_member("", Kind::Model)),
            (None, Some(argv)) if argv.is_empty() => {
                return Err(BadInput::new(
                    format!("the command of `{name}` is empty"),
                    "list the program and its arguments",
                ));
            }
            (None, Some(argv)) => {
                let command = Command::new(name, "", self.create_program(argv, directory));
                self.add_as_expert(team, if self.read_only { command.read_only() } else { command })
            }
            (Some(Builtin::Kubernetes), _) => {
                self.add_as_source_expert(team, SourceExpert::Analyzer(Analyzer::Kubernetes))
            }
            (Some(Builtin::Logs), _) => {
                self.add_as_source_expert(team, SourceExpert::Analyzer(Analyzer::Logs))
            }
            (Some(Builtin::Metrics), _) => {
                self.add_as_source_expert(team, SourceExpert::Analyzer(Analyzer::Metrics))
            }
            (Some(Builtin::Traces), _) => {
                self.add_as_source_expert(team, SourceExpert::Analyzer(Analyzer::Traces))
            }
            (Some(Builtin::Postgres), _) => {
                self.add_as_source_expert(team, SourceExpert::Analyzer(Analyzer::Postgres))
            }
            (Some(Builtin::Changes), _) => {
                self.add_as_source_expert(team, SourceExpert::Analyzer(Analyzer::Changes))
            }
            (Some(Builtin::Diagnosis), _) => {
                self.add_as_source_expert(team, SourceExpert::Diagnosis)
            }
            (Some(Builtin::Math), _) => self.add_as_expert(team, Math),
            (Some(Builtin::Logic), _) => self.add_as_expert(team, Logic),
            (Some(Builtin::Security), _) => self.add_as_expert(team, Security),
        })
    }

    fn add_as_source_expert(&self, team: Team, expert: SourceExpert) -> Team {
        let default = expert.create_member(&self.name);
        team.add_source_expert(self.create_member(&default.capability, default.kind), expert)
    }

    fn add_as_expert(&self, team: Team, expert: impl Expert) -> Team {
        let kind = if expert.is_check() { Kind::Checker } else { Kind::Finder };
        team.add_code_expert(self.create_member(expert.capability(), kind), Arc::new(expert))
    }

    pub fn create_member(&self, capability: &str, kind: Kind) -> Member {
        let mut member =
            Member::new(&self.name, self.capability.as_deref().unwrap_or(capability), kind);
        member.scope = self.scope.clone();
        member.critical = self.critical;
        member
    }

    fn create_tool(&self, table: &CommandTool, directory: &Path) -> Result<Tool, BadInput> {
        let program = self.create_program(&table.command, directory);
        let tool =
            Tool::from_command(&table.name, &table.description, program, table.parameters.clone())?;
        Ok(if table.read_only { tool.read_only() } else { tool })
    }

    fn create_program(&self, argv: &[String], directory: &Path) -> Program {
        Program {
            working_directory: Some(directory.to_owned()),
            env: self.env.clone(),
            timeout: self.timeout,
            ..Program::new(argv)
        }
    }

    /// Parses `mcp`. A list of strings is a single server: its argv or its URL.
    fn parse_mcp_servers(&self, directory: &Path) -> Result<Vec<McpServer>, String> {
        let argv: Option<Vec<_>> =
            self.mcp.iter().map(|argument| argument.as_str().map(str::to_owned)).collect();
        let tables = match argv.as_deref() {
            Some([]) => Vec::new(),
            Some([url]) if url.contains("://") => {
                vec![Server { url: Some(url.clone()), ..Server::default() }]
            }
            Some(_) => vec![Server { command: argv, ..Server::default() }],
            None => toml::Value::Array(self.mcp.clone())
                .try_into()
                .map_err(|error| error.to_string())?,
        };
        let create_server = |table: Server| {
            let mut server = match (table.command, table.url) {
                (Some(argv), None) => McpServer::stdio(self.create_program(&argv, directory)),
                (None, Some(url)) => {
                    McpServer::http(url, table.token_env).with_headers_env(table.headers_env)
                }
                _ => return Err("a server needs either a `command` or a `url`".to_owned()),
            };
            if let Some(tools) = table.tools {
                server = server.tools(tools);
            }
            if let Some(timeout) = self.timeout {
                server = server.timeout(timeout);
            }
            Ok(server)
        };
        tables.into_iter().map(create_server).collect()
    }
}

//! Connects to an MCP server, and converts its tools and their results.

use std::sync::Arc;
use std::time::Duration;

use blackboard_models::{Child, build_headers, read_env_var, read_last_stderr_line};
use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, ContentBlock, Implementation, ProtocolVersion,
    ResourceContents,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use serde_json::Value;

use super::{McpServer, Transport};
use crate::experts::expert::ExpertError;
use crate::tools::{DEFAULT_TIMEOUT, Tool, format_timeout_error};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);

type Client = RunningService<RoleClient, ClientConfig>;

/// A connection that stays open while any of its tools is referenced.
struct Session {
    client: Client,
    _child: Option<Child>,
}

impl McpServer {
    /// Connects within `max_timeout`. Returns the allowed tools, and the names of the tools skipped
    /// because they are not read-only.
    pub(crate) async fn connect(
        &self,
        max_timeout: Option<Duration>,
    ) -> Result<(Vec<Tool>, Vec<String>), String> {
        let timeout =
            self.timeout.unwrap_or(HANDSHAKE_TIMEOUT).min(max_timeout.unwrap_or(Duration::MAX));
        let handshake = async {
            let session = Arc::new(self.open_session().await?);
            Ok::<_, ExpertError>((session.client.list_all_tools().await?, session))
        };
        let result = tokio::time::timeout(timeout, handshake)
            .await
            .map_err(|_| format_timeout_error(timeout))?;
        let (server_tools, session) = result.map_err(|error| error.to_string())?;
        if let Some(name) = self
            .tools
            .iter()
            .flatten()
            .find(|name| server_tools.iter().all(|tool| tool.name != **name))
        {
            return Err(format!("it has no tool `{name}`"));
        }
        let (mut allowed, mut skipped_names) = (Vec::new(), Vec::new());
        for tool in server_tools {
            let is_read_only =
                tool.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true);
            let (name, session) = (tool.name.to_string(), session.clone());
            if !self.tools.as_ref().map_or(is_read_only, |names| names.contains(&name)) {
                skipped_names.extend(self.tools.is_none().then_some(name));
                continue;
            }
            let (description, schema) =
                (tool.description.unwrap_or_default(), Value::Object((*tool.input_schema).clone()));
            let sanitized_name = sanitize_tool_name(&name);
            let function = move |arguments| call_tool(session.clone(), name.clone(), arguments);
            let tool = Tool::new(sanitized_name, description, schema, function);
            allowed.push(Tool {
                is_read_only,
                timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
                ..tool
            });
        }
        Ok((allowed, skipped_names))
    }

    async fn open_session(&self) -> Result<Session, ExpertError> {
        match &self.transport {
            Transport::Stdio(program) => {
                let (child, stdin, stdout, stderr) = program.spawn_process()?;
                let stderr_tail = tokio::spawn(read_last_stderr_line(stderr));
                match start_client((stdout, stdin)).await {
                    Ok(client) => Ok(Session { client, _child: Some(child) }),
                    Err(error) => {
                        drop(child);
                        Err(format!("{error}: {}", stderr_tail.await?).into())
                    }
                }
            }
            Transport::Http { url, token_env } => {
                let headers = build_headers(&Default::default(), &self.headers_env)
                    .map_err(|error| error.cause)?;
                let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone()));
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.collect());
                if let Some(name) = token_env {
                    config = config.auth_header(
                        read_env_var(name).ok_or_else(|| format!("{name} is not set"))?,
                    );
                }
                let http = blackboard_models::get_http_client(&url.parse()?)?;
                // Redact the URL from the error, because it can contain a secret.
                let client =
                    start_client(StreamableHttpClientTransport::with_client(http, config)).await;
                Ok(Session {
                    client: client.map_err(|error| error.to_string().replace(url, "its URL"))?,
                    _child: None,
                })
            }
        }
    }
}

/// Starts a client on the newest protocol revision, or on an earlier one if the server lacks it.
async fn start_client<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Client, Box<ClientInitializeError>> {
    let config = ClientConfig::new(
        Default::default(),
        Implementation::new("blackboard", env!("CARGO_PKG_VERSION")),
    );
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    Ok(config.serve_with_lifecycle(transport, lifecycle).await?)
}

/// Returns `name` with the characters, first character and length that every provider accepts.
fn sanitize_tool_name(name: &str) -> String {
    let prefix = if name.starts_with(|c: char| c.is_ascii_digit() || c == '-') { "_" } else { "" };
    let characters =
        name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    prefix.chars().chain(characters).take(60).collect()
}

async fn call_tool(
    session: Arc<Session>,
    name: String,
    arguments: Value,
) -> Result<String, ExpertError> {
    let mut request = CallToolRequestParams::new(name);
    request.arguments = arguments.as_object().cloned();
    let result = session.client.call_tool(request).await?;
    let mut texts: Vec<_> = result.content.iter().map(format_content).collect();
    // A server often repeats its structured content as text, or wraps its text as `result`.
    let is_repeated = |value: &Value| {
        let values = [value, &value["result"]];
        texts.iter().any(|text| {
            values[1] == text.as_str()
                || serde_json::from_str(text).is_ok_and(|parsed: Value| values.contains(&&parsed))
        })
    };
    let structured_content = result.structured_content.filter(|value| !is_repeated(value));
    texts.extend(structured_content.map(|value| value.to_string()));
    let text = texts.join("\n");
    if result.is_error == Some(true) { Err(text.into()) } else { Ok(text) }
}

/// Returns the text of `block`, or a notice if it has none.
fn format_content(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(content) => content.text.clone(),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                format!("[resource {uri}]\n{text}")
            }
            _ => "[a binary resource is omitted]".into(),
        },
        ContentBlock::ResourceLink(link) => format!("[link to {}: {}]", link.name, link.uri),
        _ => "[an image or audio clip is omitted]".into(),
    }
}

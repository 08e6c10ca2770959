//! The configuration of an MCP server, over standard streams or HTTP.

#[cfg(feature = "mcp")]
mod client;

use std::collections::BTreeMap;
use std::time::Duration;

use blackboard_models::Program;

/// An MCP server whose read-only tools a specialist may call. Each run opens its own session.
#[derive(Debug, Clone)]
#[must_use]
#[cfg_attr(not(feature = "mcp"), expect(dead_code))]
pub struct McpServer {
    transport: Transport,
    tools: Option<Vec<String>>,
    timeout: Option<Duration>,
    headers_env: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "mcp"), expect(dead_code))]
enum Transport {
    Stdio(Program),
    Http { url: String, token_env: Option<String> },
}

impl McpServer {
    /// Creates a server that runs as a child process.
    pub fn stdio(program: Program) -> Self {
        Self { timeout: program.timeout, ..Self::from_transport(Transport::Stdio(program)) }
    }

    /// Creates a server at `url`. `token_env` names the environment variable with its bearer token.
    pub fn http(url: impl Into<String>, token_env: Option<String>) -> Self {
        Self::from_transport(Transport::Http { url: url.into(), token_env })
    }

    fn from_transport(transport: Transport) -> Self {
        Self { transport, tools: None, timeout: None, headers_env: BTreeMap::new() }
    }

    /// Allows only the tools in `names`, whether or not they are read-only.
    pub fn tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tools: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the timeout of the handshake (15 seconds by default) and of each call (60 seconds).
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sets additional HTTP headers, from name to the environment variable that holds the value.
    pub fn with_headers_env(self, headers_env: BTreeMap<String, String>) -> Self {
        Self { headers_env, ..self }
    }

    #[cfg(not(feature = "mcp"))]
    pub(crate) async fn connect(
        &self,
        _: Option<Duration>,
    ) -> Result<(Vec<super::Tool>, Vec<String>), String> {
        Err("this build lacks the Cargo feature `mcp`".into())
    }
}

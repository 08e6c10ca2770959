//! An MCP server on stdio, with tools that query sources, and start and read runs.

mod evidence;
mod runs;

use blackboard::service::Service;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde_json::{Map, Value, from_value};

type Context = RequestContext<RoleServer>;
type BoxError = Box<dyn std::error::Error + Send + Sync>;
/// A tool's text and structured content.
type ToolOutput = Result<(String, Value), BoxError>;

/// Serves one client until it disconnects.
pub async fn serve(service: Service) -> Result<(), BoxError> {
    McpServer(service).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

/// Creates a tool with the arguments `T`, whose structured content has `output_properties`.
fn create_tool<T: JsonSchema + 'static>(
    name: &'static str,
    description: &str,
    is_read_only: bool,
    output_properties: Value,
) -> Tool {
    let output_schema =
        [("type".into(), "object".into()), ("properties".into(), output_properties)];
    Tool::new(name, description.to_owned(), Map::new())
        .annotate(ToolAnnotations::new().read_only(is_read_only).destructive(false))
        .with_raw_output_schema(Map::from_iter(output_schema).into())
        .with_input_schema::<T>()
}

struct McpServer(Service);

impl McpServer {
    /// Returns `None` if there is no tool `name`.
    async fn run_tool(
        &self,
        name: &str,
        arguments: Value,
        context: &Context,
    ) -> Result<Option<(String, Value)>, BoxError> {
        let service = &self.0;
        Ok(Some(match name {
            "solve" => runs::solve_problem(service, from_value(arguments)?, context).await?,
            "ask" => runs::ask_question(service, from_value(arguments)?, context).await?,
            "list_runs" => runs::list_runs(service, from_value(arguments)?).await?,
            "read_run" => runs::read_run(service, from_value(arguments)?).await?,
            "diagnose_sources" => {
                evidence::diagnose_sources(service, from_value(arguments)?).await?
            }
            "get_overview" => evidence::get_overview(service, from_value(arguments)?).await?,
            "search_sources" => evidence::search_sources(service, from_value(arguments)?).await?,
            "query_sql" => evidence::query_sql(service, from_value(arguments)?).await?,
            "verify_quotes" => evidence::verify_quotes(service, from_value(arguments)?).await?,
            _ => return Ok(None),
        }))
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("blackboard", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = runs::list_tools(&self.0).into_iter().chain(evidence::list_tools());
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let result = match self.run_tool(&call.name, arguments, &context).await {
            Ok(Some((text, data))) => {
                let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
                result.structured_content = Some(data);
                result
            }
            Ok(None) => {
                return Err(ErrorData::invalid_params(
                    format!("unknown tool `{}`", call.name),
                    None,
                ));
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}

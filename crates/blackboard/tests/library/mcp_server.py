"""An MCP test server built on the official SDK. Usage: mcp_server.py [noisy | PORT]"""

import os
import sys
import time

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("pools")
READ_ONLY = ToolAnnotations(read_only_hint=True)
MODE = sys.argv[1] if len(sys.argv) > 1 else ""


@server.tool(annotations=READ_ONLY)
def status(service: str) -> str:
    """Tells how a service's pool is doing."""
    if MODE == "noisy":
        sys.stderr.write("chatter\n" * 200_000)
    return f"{service} has 5 of 5 connections in use\npid {os.getpid()}"


@server.tool(annotations=READ_ONLY)
def hang() -> str:
    """Never answers."""
    time.sleep(600)
    return ""


@server.tool()
def restart() -> str:
    """Restarts the service."""
    return "restarted"


if MODE.isdigit():
    server.run("streamable-http", host="127.0.0.1", port=int(MODE))
else:
    if MODE == "noisy":
        print("Starting up...\n{not json", flush=True)
    server.run()

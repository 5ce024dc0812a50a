"""One attempt over HTTP, and what the attempts teach about a server."""

"""JSON-RPC messages in, the agent's events out."""

"""The turn loop, the gate that every tool call passes, and the chats that clients open."""

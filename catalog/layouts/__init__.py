"""The layouts in which other tools write prompts and replies. Each is one small adapter."""

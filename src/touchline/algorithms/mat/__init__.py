"""The Multi-Agent Transformer."""

"""How each op is batched, and how it carries tangents."""

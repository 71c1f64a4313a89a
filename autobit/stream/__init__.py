"""Speed for loops that nobody has compiled. See Note [The stream], and docs/architecture.md."""

"""New tensors whose values are given, or follow a rule."""

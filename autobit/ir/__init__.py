"""What is computed, with nothing about the processor that computes it."""

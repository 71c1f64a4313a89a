"""The record of a computation, and the engine that walks it backward."""

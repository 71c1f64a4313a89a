"""The layers as functions, which take their weights as arguments."""


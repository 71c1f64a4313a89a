"""The primitives under the layers of neural networks."""

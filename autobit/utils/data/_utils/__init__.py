"""The parts of a `DataLoader`."""

"""Running a function once while learning what it does, and what it depends on."""

"""Programs that talk to a runtime: cameras, subscribers and commands."""

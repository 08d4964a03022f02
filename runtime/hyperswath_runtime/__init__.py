"""Everything that runs on board."""

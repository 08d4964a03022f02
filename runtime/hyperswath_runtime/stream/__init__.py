"""Lines in and scores out over ZeroMQ."""

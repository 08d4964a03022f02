"""The service beside the runtime: a ring buffer of the stream, REST routes and the live page."""

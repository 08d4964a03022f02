"""The side service: a ring buffer of the stream, REST routes and the live page."""

"""Live streams: receiving a camera's lines and publishing their scores, over ZeroMQ."""

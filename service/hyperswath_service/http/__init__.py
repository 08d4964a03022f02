"""The HTTP server: access control, request bodies, routes and metrics."""

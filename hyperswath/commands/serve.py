def serve() -> None:
    """The side service: Context Mode and STIM over HTTP, and the live page."""

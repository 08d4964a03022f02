"""Following a flight's light and ground from its unlabelled lines. Start reading at `state.py`."""

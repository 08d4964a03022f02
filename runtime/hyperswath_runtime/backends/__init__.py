"""The back ends: each is one way to compute Pixel Mode. Start at `choice.py`."""

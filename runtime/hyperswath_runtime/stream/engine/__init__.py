"""The runtime behind `hyperswath run`. Start at `runtime.py`."""

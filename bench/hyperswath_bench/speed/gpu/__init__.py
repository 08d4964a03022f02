"""The GPU benchmark. Start at `report.py`."""

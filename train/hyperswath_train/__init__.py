"""The work on the ground: training a model, measuring it, and tuning STIM."""

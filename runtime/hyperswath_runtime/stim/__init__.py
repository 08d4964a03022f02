"""STIM: anomaly detection with no model and no labels."""

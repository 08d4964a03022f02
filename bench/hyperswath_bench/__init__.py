"""Simulated scenes, baselines, and speed and accuracy reports."""

"""Joining flagged pixels into detections, and writing them as files and pictures."""

"""Context Mode and STIM on buffered lines, and the detections that they judge or find."""

"""Code that every stage shares: scenes, sensors, labels, ground positions and the model file."""

RELEASE = "0.4.0"

"""What every stage needs: scenes, sensors, labels, places and the model file."""

RELEASE = "0.3.0"

"""Where pixels are on the ground."""

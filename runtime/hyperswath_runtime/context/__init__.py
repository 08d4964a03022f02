"""Context Mode, which scores each pixel with the help of its neighbours."""

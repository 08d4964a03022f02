"""The functions that Python users call. The commands call them too, or share their code."""

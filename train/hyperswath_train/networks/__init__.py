"""The student, the teacher and Context Mode, as torch modules."""

"""The stream's latest lines and scores, kept in memory."""

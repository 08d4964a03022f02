"""Covariance and whitening in float64, for STIM and for adaptation."""

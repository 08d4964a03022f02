"""Covariance and whitening, for STIM and for adaptation."""

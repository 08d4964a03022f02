"""Hyper-VMIL training in torch."""

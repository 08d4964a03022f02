"""The back ends for NVIDIA GPUs. None of them imports torch."""

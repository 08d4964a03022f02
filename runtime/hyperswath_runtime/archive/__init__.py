"""Scenes on disk to folders of results, on the local cores or a Dask cluster."""

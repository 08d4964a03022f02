"""Scoring scene files into folders of results, on the local cores or a Dask cluster."""

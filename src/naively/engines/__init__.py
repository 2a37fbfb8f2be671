"""Dask and Spark under the one pipeline. Neither is imported until its frame or address comes."""

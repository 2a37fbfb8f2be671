"""Training and predicting on Dask and Spark. Neither is imported until it is used."""

"""The stages that turn a record into a row of a dataset. `pipeline.py` lists them in order."""

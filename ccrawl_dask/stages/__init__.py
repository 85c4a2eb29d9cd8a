"""Steps that work on one batch of documents at a time. `job/steps.py` lists them in order."""

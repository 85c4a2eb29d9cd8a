"""`--score`: the stage, and one file for each kind of model."""

"""Where the rows of a run come from: locations, whole files, kept records, or the rows of datasets."""

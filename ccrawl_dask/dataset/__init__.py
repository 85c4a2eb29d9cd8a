"""The stored format of a dataset: its folder, how it is opened, and its report, card and publishing."""

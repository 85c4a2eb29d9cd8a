"""The one reader of the files that people bring: locations, captures and URL lists."""

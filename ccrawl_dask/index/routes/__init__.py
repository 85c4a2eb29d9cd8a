"""The ways to get captures: the ZipNum files, the CDX server, the columnar index, a URL list, saved files."""

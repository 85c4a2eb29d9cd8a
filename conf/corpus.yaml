# From a search to a corpus that is ready for training. docs/curate.md lists the keys of the curate section.

# Reads a small made-up archive that the package serves on this machine, so no network is needed.
sample: true
# For the real archive, uncomment the next line, and name your own site below.
# data_url: https://data.commoncrawl.org/

search:
  pattern: "*.news.example"
  crawls: 3 # the newest three
  status: 200

out: out/pages

# The export stays as it is, so trying other rules into another folder costs no download.
curate:
  out: out/corpus
  quality: basic
  dedup: near
  respect: robots # beside noai and tdm
  mask_pii: true
  # For the dataset card, README.md.
  title: News from the sample archive
  license: odc-by

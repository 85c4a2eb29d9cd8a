# The recovery pass: find the Vietnamese pages of a site that a dataset lacks, and convert only those.
# docs/job-file.md lists every key.

# Reads a small made-up archive that the package serves on this machine, so no network is needed.
sample: true
# For the real archive, uncomment the next line, and name your own site and dataset below.
# data_url: https://data.commoncrawl.org/

search:
  pattern: "*.news.example"
  crawls: 3 # the newest three
  status: 200
  missing_from: sample:existing
  latest_only: true

out: out/recovery
lang: vie
dedup_digest: true

cluster: local

# One capture of each page of a site. To refresh it, reuse the last export, which requests only what has changed:
#
#   ccrawl-dask run conf/mirror.yaml
#   ccrawl-dask run conf/mirror.yaml --set search.at=2026-12-31 --set reuse=out/mirror-2025 --set out=out/mirror-2026
#   ccrawl-dask dump out/mirror-2026 --format md --sync --out out/mirror

# Reads a small made-up archive that the package serves on this machine, so no network is needed.
sample: true

search:
  pattern: "*.news.example"
  status: 200
  at: 2025-12-31
  not_after: true # the newest capture up to that day, from a year of crawls
  per: urlkey
  drop_gone: true # leaves out a page that had been removed or moved by then

out: out/mirror-2025

# From example pages to a corpus on their subject. docs/topics.md explains each step.

# Reads a small made-up archive that the package serves on this machine, so no network is needed.
sample: true

train:
  positive: sample:topics/astronomy.jsonl
  negative: sample:topics/other.jsonl # an unlabelled sample of the crawl will do
  out: out/astronomy.npz

# The candidates: 240 pages, of which 24 are wanted. On the real archive, a `search` section takes this place.
locations: sample:topics/locations.jsonl
budget: 80
score: astronomy=out/astronomy.npz
where: astronomy > 0.5
out: out/astronomy-pages

curate:
  out: out/astronomy

# From a search to shuffled shards for a trainer. It needs the extra `tokens`. docs/training.md explains the last step.

# Reads a small made-up archive that the package serves on this machine, so no network is needed.
sample: true

search:
  pattern: "*.news.example"
  crawls: 3 # the newest three
  status: 200

out: out/shards-pages

curate:
  out: out/shards-corpus

mix:
  out: out/shards
  tokenizer: sample:tokenizer.json # or a name on the Hugging Face Hub
  tokens: 10k
  validation: 10%
  shard_size: 20kB

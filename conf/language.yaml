# One language from one crawl of the real archive, by way of the columnar index.
# A whole language can be a terabyte, so this takes a repeatable thousandth. Try --dry-run first.
search:
  crawls: latest
  lang: vie
  status: 200
  sample: 0.001

out: out/vietnamese
lang: vie
dedup_digest: true

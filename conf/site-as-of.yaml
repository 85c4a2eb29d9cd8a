# A site as it stood on one day, from the real archive. The date chooses the crawls.
search:
  pattern: "*.commoncrawl.org"
  status: 200
  mime: text/html
  at: 2024-06-01
  not_after: true
  per: urlkey
  # Without this, status 200 would bring back a page that had been removed or moved by then.
  drop_gone: true

out: out/site-2024-06-01

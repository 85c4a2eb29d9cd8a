# The newest capture of each URL in a list, from the real archive. Rows keep your spelling as input_url.
search:
  urls: urls.txt # text, CSV or Parquet
  unmatched: out/url-list-unmatched.csv
  crawls: 3
  status: 200
  latest_only: true
  per: urlkey

out: out/url-list

"""Why a location gives no document, grouped by what follows from it. `docs/dataset.md` explains each reason."""

# Stands for "became a document" where outcomes are counted together with reasons.
DOCUMENT = ""
UNAVAILABLE = "unavailable"
REPEATED = "repeated_location"
DUPLICATE = "duplicate_digest"
# The archive did not give the record, and asking again at once would not help. `strict` fails on these.
UNFETCHABLE = frozenset({"not_found", "past_end", "refused", "bad_location", "bad_record"})
# When every location ends as one of these, the job is wrong rather than the pages.
FAILURES = UNFETCHABLE | {"conversion_failed"}
# None of these shows that a record was read from the archive.
NOT_READ = UNFETCHABLE | {UNAVAILABLE, REPEATED, DUPLICATE, "too_large"}
# These are about the record and not its payload, so another copy of the payload may still give a document.
NO_PAYLOAD = UNFETCHABLE | {"not_response", "revisit", "status"}
# The page's owner, or the user, wants no trace of it: its text is never kept, and its URL is never published.
WITHHELD = frozenset({"blocked", "opt_out", "robots_txt"})
# Ends the detail of a page that was skipped for another reason, before the names of its opt-outs.
OPTS_OUT = "; it opts out with "

"""Why a location gives no document, grouped by what follows from it. `docs/dataset.md` explains each."""

UNAVAILABLE = "unavailable"
REPEATED = "repeated_location"
DUPLICATE = "duplicate_digest"

# The location can never be fetched. `strict` fails on these.
UNFETCHABLE = frozenset({"not_found", "past_end", "refused", "bad_location", "bad_record"})
# When every location ends as one of these, the job is wrong rather than the pages.
FAILURES = UNFETCHABLE | {"conversion_failed", "filter_failed"}
# These are about the record and not its payload, so another copy of the payload may still give a document.
NO_PAYLOAD = UNFETCHABLE | {"not_response", "revisit", "status"}

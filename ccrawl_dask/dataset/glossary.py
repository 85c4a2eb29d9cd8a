"""What the columns and the reasons mean, in the few words that a card and the inspect page have room for."""

from __future__ import annotations

COLUMNS = {
    "doc_id": "A hash of the URL. Captures of one URL share it",
    "url": "The page's URL",
    "host": "The URL's host",
    "crawl_date": "The day of the capture, YYYY-MM-DD",
    "warc_record_id": "The id of the WARC record",
    "html_length": "Bytes of the original page",
    "markdown_length": "Bytes of `markdown`",
    "markdown": "The text, as GitHub-flavoured Markdown",
    "language": "ISO 639-3, identified from the text. Empty if there is too little",
    "language_confidence": "From 0 to 1",
    "extractor": "What made the Markdown, and its version",
    "simhash": "A 64-bit hash in which similar texts differ by few bits",
    "title": "The page's title",
    "crawl": "The crawl that has the capture",
    "fetch_time": "The time of the capture, in UTC",
    "content_digest": "The digest of the original page",
    "truncated": "Why the crawler cut the page short, if it did",
    "warc_filename": "The archive file that holds the original",
    "warc_record_offset": "Where its record starts in that file",
    "warc_record_length": "The length of that record",
    "input_url": "The URL as the list of URLs spelled it",
    "media_type": "What was converted, such as `text/html`",
    "published": "The day of first publication, if the page says",
    "author": "As the page names them",
    "description": "The page's own summary",
    "canonical_url": "The URL that the page prefers for itself",
    "license": "The URL of a licence that the page declares",
    "opt_out": "Any of `noai`, `noindex` and `tdm` that the page declares",
    "cluster_size": "The number of copies that the document stands for, itself included",
}

_REASONS = {
    "unavailable": "Not fetched yet",
    "not_found": "The archive has no such file",
    "past_end": "The archive's file is too short",
    "refused": "The archive refused the request",
    "bad_location": "The location is outside the archive",
    "bad_record": "The record is damaged",
    "repeated_location": "The location is in the input more than once",
    "duplicate_digest": "The page has the same bytes as another",
    "not_response": "The record is not an HTTP response",
    "revisit": "The record has no body",
    "status": "The HTTP status is not 200",
    "not_html": "The page is not HTML",
    "binary": "The page is labelled HTML, and is not text",
    "empty": "The page has no text to extract",
    "too_large": "The page is too large",
    "too_complex": "The page's markup is too complex",
    "timeout": "Conversion took too long",
    "out_of_memory": "Conversion took too much memory",
    "crashed": "Conversion crashed",
    "conversion_failed": "The extractor raised an error",
    "pdf_truncated": "The PDF is cut short",
    "pdf_encrypted": "The PDF needs a password",
    "pdf_no_text": "The PDF has only images, or fonts that cannot be read as text",
    "pdf_damaged": "The PDF cannot be parsed",
    "language": "The text is not clearly in a language that was asked for",
    "filtered": "The job's own filter dropped it",
    "filter_failed": "The job's own filter raised an error",
    "no_pages": "The file has no page in it",
    "blocked": "The URL is on a block list",
    "opt_out": "The page opts out",
    "robots_txt": "The site's robots.txt forbids it",
    "quality": "It breaks a quality rule",
    "duplicate_text": "It has the same text as another document",
    "near_duplicate": "It has nearly the same text as another document",
}

# What a document that breaks one of the basic rules most often is.
_QUALITY = {
    "max_soft_404_score": "It is a notice that the page was not found",
    "max_bot_check_score": "It is a check for robots",
    "max_consent_wall_score": "It is a request for consent",
    "max_placeholder_score": "It is a parked domain, or a server's default page",
    "max_filler_share": "It is mostly lorem ipsum",
    "max_mojibake_share": "Its text was decoded wrongly",
    "min_text_length": "It has too little text",
    "max_number_share": "It is mostly numbers",
    "max_repeated_share": "It repeats itself",
    "max_keyword_score": "It is stuffed with keywords",
}


def meaning(rule: str) -> str:
    """Why a row was skipped, for a reason or a quality rule. Empty for a reason of someone's own stage.

    >>> meaning("quality:max_short_line_share")
    'Its short line share is too high'
    """
    reason, _, name = rule.partition(":")
    if reason != "quality" or not name:
        return _REASONS.get(reason, "")
    bound, _, signal = name.partition("_")
    signal = f"number of {signal}" if signal.endswith(("words", "sentences", "lines")) else signal
    return _QUALITY.get(name, f"Its {signal.replace('_', ' ')} is too {'low' if bound == 'min' else 'high'}")

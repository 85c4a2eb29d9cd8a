"""Steps that need the whole corpus before they can decide about any document."""

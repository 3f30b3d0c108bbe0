"""Stories: cells on shelves, the journal, turns, messages and drafts."""

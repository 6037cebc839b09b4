"""`report.html`: one page, for every kind of run, that opens from disk."""

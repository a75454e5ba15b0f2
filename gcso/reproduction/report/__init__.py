"""Tables, figures, verdicts and HTML pages, all made from records."""

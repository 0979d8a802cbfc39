"""The forms that a report's `content` is written in: a page, figures, CSV and LaTeX."""

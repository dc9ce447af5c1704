"""A run, alone or against another, as Markdown, HTML, JUnit XML or CSV."""

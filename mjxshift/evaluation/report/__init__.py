"""`report.html`, one file that opens offline, and its figures as files for papers."""

REPORT, FIGURES = "report.html", "figures"

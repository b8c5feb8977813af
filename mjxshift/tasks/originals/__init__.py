"""The suites' own environments, hosted, beside the native tasks of the same names."""

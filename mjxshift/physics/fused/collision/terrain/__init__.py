"""Contacts with height fields.

They follow rules that MuJoCo does not document. The rules were worked out from the 4.2 library, and
their tests will show when a later one differs.
"""

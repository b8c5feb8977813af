"""The rows of contacts, limits, friction loss and equalities, and how they are gathered."""

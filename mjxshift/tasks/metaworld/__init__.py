"""Meta-World's Sawyer arm: the ten tasks of MT10 are native, the other forty hosted."""

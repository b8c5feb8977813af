"""Movement primitives around a task of the user's choice: `make_bb`, `register` and `upgrade`."""

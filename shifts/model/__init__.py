"""The fields, entities and parameters of a MuJoCo model, and what MuJoCo derives from them."""

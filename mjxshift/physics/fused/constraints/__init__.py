"""The rows of contacts, limits, friction loss and equalities, and how they are gathered.

A row is some Jacobians, the accelerations that they want, and a law, which is a convex cost of the
difference. `solver.py` chooses between two routes from a pose to the rows and on to the
acceleration.

Simple figures have at most 30 degrees of freedom and 200 pairs with vector colliders, a pyramidal
cone, a solver that converges, and no equalities, noslip or contact sensors. Each pair has its own
test of bounding spheres, so constants fold. Pairs that some lane has near go on a list, over which
one copy of each collider runs. The cost is piecewise quadratic, and the pivoting solver finds its
minimum.

All other models keep their pairs in tables, so the code does not grow with their number. Each lane
fills its own places in the lists of near pairs and of contacts. Contacts are grouped by limb, and a
limb's rows keep the sparsity of the mass matrix. Contacts between limbs fill it in, which is paid
for only in passes that have one. Newton's method then solves the rows.
"""

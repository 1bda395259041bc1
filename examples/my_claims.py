"""One true inequality and one false. Run: prequent audit examples/my_claims.py"""

from hypothesis import strategies as st

import prequent as pq

points = st.lists(st.integers(-40, 40).map(lambda k: k / 8), min_size=1, max_size=4)
laws = points.map(lambda atoms: pq.Discrete(points=atoms))
w2 = pq.exact.wasserstein

triangle = pq.Claim(
    id="w2.triangle",
    statement="W2(P, R) <= W2(P, Q) + W2(Q, R)",
    cases={"p": laws, "q": laws, "r": laws},
    sides=lambda p, q, r: (w2(p, r), w2(p, q) + w2(q, r)),
)

squared_triangle = pq.Claim(
    id="w2.squared_triangle",
    statement="The same for squared distances",
    cases={"p": laws, "q": laws, "r": laws},
    sides=lambda p, q, r: (w2(p, r) ** 2, w2(p, q) ** 2 + w2(q, r) ** 2),
)

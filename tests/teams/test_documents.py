"""Function documents in MongoDB answer the published query as ``--order cover`` does."""

import json
from collections import Counter

from tests.teams.team import OriginRepository

PROJECT = {
    "pytest.ini": "[pytest]\n",
    "shop.py": """
        def fee(n):
            if n < 0:
                n = -n
                n += 1
                n += 2
            if n > 100:
                n -= 100
            return n


        def tax(n):
            if n:
                n //= 5
            return n
    """,
    "test_shop.py": """
        import pytest, shop

        @pytest.mark.parametrize("n", [-1, 5, 500], ids=["$refund", "small", '{"$ne": 1}'])
        def test_fee(n):
            assert shop.fee(n) and (n != 500 or shop.tax(n))

        def test_tax():
            assert not shop.tax(0)
    """,
}


def compute_cover_weights(collection, function: dict) -> Counter:
    """Return the weights of a greedy cover of ``function`` by the documents in ``collection``."""
    document = collection.find_one(function)
    uncovered_lines = set(range(document["defined_at_line"], document["end_line"] + 1))
    weights = Counter(
        dict.fromkeys(collection.distinct("test_script", function | {"coverage": {"$ne": 0}}), 0)
    )
    while True:
        add_weight = {
            "$addFields": {
                "weight": {
                    "$size": {"$setIntersection": ["$covered_lines", sorted(uncovered_lines)]}
                }
            }
        }
        best = collection.aggregate(
            [{"$match": function}, add_weight, {"$sort": {"weight": -1}}]
        ).next()
        if not best["weight"]:
            return weights
        weights[best["test_script"]] += best["weight"]
        uncovered_lines -= set(best["covered_lines"])


def test_the_set_intersection_query_gives_the_weights_of_order_cover(tmp_path, server):
    team, store = OriginRepository(tmp_path, PROJECT), server.create_store_uri()
    team.check_script(
        f"pytest --shortlist && shortlist export -o {store} && shortlist export -o {store}"
    )
    with server.create_client() as client:
        collection, weights = client[store.rpartition("/")[2]].functions, Counter()
        for name in ("fee", "tax"):
            weights.update(
                compute_cover_weights(collection, {"file_name": "shop.py", "function_name": name})
            )
        # The second export added no document.
        assert collection.count_documents({"file_name": "shop.py"}) == 5

    team.edit_file("n += 2", "n += 20")
    team.edit_file("n //= 5", "n //= 50")
    plan = json.loads(
        team.check_script("shortlist select --order cover --format json 2>/dev/null").output
    )
    assert {test["id"]: test["weight"] for test in plan["tests"]} == dict(weights)
    assert sorted(weights.values()) == [0, 0, 4, 6]

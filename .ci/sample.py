"""A pytest plug-in that keeps an evenly spread sample of each test that has very many cases."""

from collections import defaultdict

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--most-cases", type=int, default=0, help="of one test function; 0 keeps all")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    most, functions = config.getoption("most_cases"), defaultdict(list)
    for item in items:
        functions[item.nodeid.partition("[")[0]].append(item)
    items.clear()
    for cases in functions.values():
        kept = min(most or len(cases), len(cases))
        items += [cases[i * len(cases) // kept] for i in range(kept)]

from collections import Counter

from gcso.reproduction.experiments import profiles


def seeds(profile):
    return Counter((cell.method, cell.dataset, cell.setting) for cell in profile.cells())


def test_the_paper_profile_gives_gcsos_claims_more_seeds_unless_a_number_is_asked_for():
    planned = seeds(profiles.profile("paper"))
    assert [planned["gcso", graph, "paper"] for graph in ("cora", "computers", "cs")] == [
        100,
        60,
        10,
    ]
    assert planned["gcn", "cora", "all-known"] == planned["gats", "cora", "paper"] == 10
    assert planned["gcso-16x", "cora", "paper"] == 20
    assert set(seeds(profiles.profile("paper", seeds=2)).values()) == {2}


def test_the_quick_profile_runs_the_best_case_only_if_it_is_named():
    assert ("gcso-4x", "cora", "paper") not in seeds(profiles.profile("quick"))
    assert seeds(profiles.profile("quick", ["cora"], ["gcso-4x"])) == {
        ("gcso-4x", "cora", "paper"): 3
    }

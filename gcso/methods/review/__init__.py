"""From probabilities to decisions, with a few labels on nodes that were drawn at random.

In reading order:

- `sample` says which answers count as a random sample, and gives a share's exact interval.
- `selection` accepts predictions, with a bound on their expected error.
- `coordinates` places each node, and `correction` moves the probabilities toward the answers.
- `review` is the loop that users call.
- `groups` splits the nodes of no known class into candidate classes.
"""

"""The random choices that made a statement, as a tree that can be replayed and shrunk.

Choice 0 is always the simplest, and a choice that a tree lacks is 0. So any tree, however it was
cut, still makes a valid statement.
"""

import copy
import functools
from dataclasses import dataclass, field


@dataclass
class Tree:
    label: str = ""
    values: list = field(default_factory=list)
    children: list = field(default_factory=list)

    def nodes(self):
        yield self
        for child in self.children:
            yield from child.nodes()

    def size(self):
        return sum(1 + sum(map(bool, node.values)) for node in self.nodes())


class Choices:
    """Draws from `random`, or else replays `given`. `made` has what was chosen."""

    def __init__(self, random=None, given=None):
        self.random, self.given, self.made = random, given or Tree(), Tree()

    def below(self, count, weights=None):
        at, values = len(self.made.values), self.given.values
        if not self.random:
            value = values[at] if at < len(values) and values[at] < count else 0
        elif weights:
            value = self.random.choices(range(count), weights)[0]
        else:
            value = self.random.randrange(count)
        self.made.values.append(value)
        return value

    def pick(self, options):
        return options[self.below(len(options))]

    def weighted(self, options):
        """Takes pairs of a weight and an option. One without weight is never picked."""
        at = self.below(len(options), [weight for weight, _ in options])
        return options[at if options[at][0] else 0][1]

    def chance(self, likelihood):
        return bool(self.below(2, [1 - likelihood, likelihood]))

    def some(self, options, least, most):
        """Distinct options, in any order."""
        rest = list(options)
        count = min(least + self.below(most - least + 1), len(rest))
        return [rest.pop(self.below(len(rest))) for _ in range(count)]


def part(make):
    """Gives a method its own subtree, which can shrink without disturbing the rest."""

    @functools.wraps(make)
    def wrapper(self, *arguments, **keywords):
        given, made = self.given, self.made
        at = len(made.children)
        fits = at < len(given.children) and given.children[at].label == make.__name__
        self.given, self.made = given.children[at] if fits else Tree(), Tree(make.__name__)
        made.children.append(self.made)
        try:
            return make(self, *arguments, **keywords)
        finally:
            self.given, self.made = given, made

    return wrapper


def simpler(node):
    """What could stand in a node's place, the boldest first."""
    if any(node.values) or node.children:
        yield Tree(node.label)
    yield from (inner for inner in node.nodes() if inner.label == node.label and inner is not node)
    for at, value in enumerate(node.values):
        if value:
            yield Tree(node.label, [*node.values[:at], 0, *node.values[at + 1 :]], node.children)


def shrink(tree, replay, fails, most_tries):
    """A small tree that still fails. `replay` gives the tree that a replay really used."""
    tries, at, has_shrunk = 0, 0, False
    while tries < most_tries and (at < len(list(tree.nodes())) or has_shrunk):
        if at >= len(list(tree.nodes())):
            at, has_shrunk = 0, False
        for other in simpler(list(tree.nodes())[at]):
            candidate = copy.deepcopy(tree)
            node = list(candidate.nodes())[at]
            node.values, node.children = other.values, other.children
            candidate = replay(candidate)
            if candidate.size() < tree.size():
                tries += 1
                if fails(candidate):
                    tree, has_shrunk = candidate, True
                    break
        else:
            at += 1
    return tree

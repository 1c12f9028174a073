"""Heuristics that infer the role of an edge-list column from its name."""

import re
from collections.abc import Hashable, Sequence

from skembed._utils.messages import make_ambiguity_error

_USER_TOKENS = {"user", "customer", "reviewer"}
_ITEM_TOKENS = {"item", "movie", "product", "book", "artist", "song", "track", "asin", "isbn"}
# Pairs of (source tokens, target tokens), in decreasing order of priority.
_ENDPOINT_TOKENS = [
    ({"source", "src", "from", "origin", "sender", "caller", "payer"},
     {"target", "dst", "dest", "destination", "to", "tgt", "receiver", "recipient", "callee",
      "payee"}),
    (_USER_TOKENS, _ITEM_TOKENS),
    ({"start", "head", "subject", "row"}, {"end", "tail", "object", "col", "column"}),
]  # fmt: skip
# The same for names such as "node1" and "node2", or "gene_a" and "gene_b".
_SOURCE_ORDINALS = {"1", "a"}
_TARGET_ORDINALS = {"2", "b"}
_NODE_TOKENS = {token for pair in _ENDPOINT_TOKENS for tokens in pair for token in tokens} | {
    "actor", "author", "character", "child", "cited", "citing", "document", "employee", "film",
    "followee", "follower", "friend", "gene", "group", "id", "left", "manager", "member", "name",
    "node", "page", "paper", "parent", "person", "protein", "right", "tag", "term", "title", "u",
    "v", "venue", "vertex", "word",
}  # fmt: skip
# In decreasing order of priority.
_WEIGHT_TOKENS = [
    {"weight", "gewicht", "poids", "peso"},
    {"rating", "strength", "count", "frequency", "freq", "score", "value", "play", "w"},
    {"quantity", "qty", "sign"},
]
# Tokens of columns that hold an edge's time or type, and so neither an endpoint nor a weight.
_METADATA_TOKENS = {
    "date", "datetime", "time", "timestamp", "year", "month", "day", "since", "type", "label",
    "class", "category", "relation", "predicate", "key",
}  # fmt: skip
# Tokens of weights that express an opinion, and of weights that accumulate.
_RATING_TOKENS = {
    "rating", "ratings", "star", "stars", "like", "liked", "feedback", "vote", "thumb", "thumbs",
    "sign", "overall",
}  # fmt: skip
_COUNT_TOKENS = {
    "count", "n", "num", "number", "total", "frequency", "freq", "quantity", "qty", "unit",
    "amount", "play", "click", "clicked", "view", "visit", "purchase", "purchased",
}  # fmt: skip
# Tokens of quantities that are smaller for a stronger relation.
_DISSIMILARITY_TOKENS = {
    "pvalue", "pval", "padj", "qvalue", "qval", "evalue", "fdr", "distance", "dist",
    "dissimilarity",
}  # fmt: skip
_TIME_TOKENS = {
    "timestamp", "datetime", "date", "time", "ts", "tstamp", "unix", "unixtime", "epoch",
}  # fmt: skip
# Tokens of dates that describe a node, and not an event.
_NODE_DATE_TOKENS = {
    "birth", "birthdate", "birthday", "born", "dob", "release", "released", "signup", "registered",
    "registration", "joined", "expiry", "expiration",
}  # fmt: skip
_MAX_LISTED_NAMES = 12


def format_names(names: Sequence[object]) -> str:
    """Format column or attribute names for an error message, abbreviating a long list."""
    listed_names = [f"{name!r:.40}" for name in names[:_MAX_LISTED_NAMES]]
    if len(names) > _MAX_LISTED_NAMES:
        listed_names.append(f"and {len(names) - _MAX_LISTED_NAMES:,} more")
    return f"[{', '.join(listed_names)}]"


def tokenize_name(name: Hashable) -> list[str]:
    """Split a column name into lowercase words and numbers.

    >>> [tokenize_name(name) for name in ("FromNodeId", "userid", "person2")]
    [['from', 'node', 'id'], ['user', 'id'], ['person', '2']]
    """
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()  # Split camel case.
    text = re.sub(r"(?<=\w\w)(node)?(id|name|)\b", r" \1 \2", text)  # Split unmarked suffixes.
    return re.findall(r"[^\W\d_]+|\d+", text)


def is_node_column_name(name: Hashable) -> bool:
    """Return whether `name` is a common name for a column of node ids."""
    tokens = set(tokenize_name(name)) - _SOURCE_ORDINALS - _TARGET_ORDINALS
    return bool(tokens) and tokens <= _NODE_TOKENS


def is_metadata_column_name(name: Hashable) -> bool:
    """Return whether `name` denotes the time or the type of an edge."""
    return not _METADATA_TOKENS.isdisjoint(tokenize_name(name))


def is_count_name(name: Hashable) -> bool:
    """Return whether `name` denotes a weight whose duplicates add up, such as "plays"."""
    return any(token.removesuffix("s") in _COUNT_TOKENS for token in tokenize_name(name))


def is_rating_name(name: Hashable) -> bool:
    """Return whether `name` denotes an opinion, such as "stars" but not "rating_count"."""
    tokens = set(tokenize_name(name))
    is_metadata = not tokens.isdisjoint({*_METADATA_TOKENS, "id"})
    return bool(tokens & _RATING_TOKENS) and not is_metadata and not is_count_name(name)


def is_dissimilarity_name(name: Hashable) -> bool:
    """Return whether `name` denotes a p-value or a distance, which is never a default weight."""
    tokens = {token.removesuffix("s") for token in tokenize_name(name)}
    is_p_value = tokens & {"p", "q", "e"} and tokens & {"value", "val", "adj", "adjust"}
    is_dissimilarity = is_p_value or tokens == {"p"} or tokens & _DISSIMILARITY_TOKENS
    return bool(is_dissimilarity) and "weight" not in tokens


def is_time_name(name: Hashable, *, unqualified: bool = False) -> bool:
    """Return whether `name` denotes a time. If `unqualified`, "order_date" does not match."""
    tokens = tokenize_name(name)
    if unqualified:
        return bool(tokens) and set(tokens) <= _TIME_TOKENS
    return not _TIME_TOKENS.isdisjoint(tokens) or tokens[-1:] in (["at"], ["created"], ["t"])


def is_date_name(name: Hashable) -> bool:
    """Return whether `name` denotes a calendar date. Unlike "time", it cannot be a duration."""
    tokens = tokenize_name(name)
    if tokens[-2:] == ["to", "date"]:  # As in "sales_to_date".
        return False
    return "date" in tokens or "datetime" in tokens or tokens[-1:] == ["at"]


def is_node_date_name(name: Hashable) -> bool:
    """Return whether `name` denotes a date that belongs to a node, such as "release_date"."""
    return not _NODE_DATE_TOKENS.isdisjoint(tokenize_name(name))


def are_user_item_names(first_name: Hashable, second_name: Hashable) -> bool:
    """Return whether one name denotes users and the other items, in either order."""
    first_tokens = set(tokenize_name(first_name))
    second_tokens = set(tokenize_name(second_name))
    is_user_item = first_tokens & _USER_TOKENS and second_tokens & _ITEM_TOKENS
    is_item_user = first_tokens & _ITEM_TOKENS and second_tokens & _USER_TOKENS
    return bool(is_user_item or is_item_user)


def find_named_endpoints(
    names: Sequence[Hashable], *, match_ordinals: bool = True
) -> tuple[int, int] | None:
    """Return the indices of the source and target columns, or None unless one pair is best.

    The names of a pair differ only in an endpoint token, as "from_city" and "to_city" do. If
    `match_ordinals`, node names that differ in an ordinal, such as "node1" and "node2", also match.
    """
    name_tokens = [set(tokenize_name(name)) - {"id", "name", "node"} for name in names]
    for source_tokens, target_tokens in _ENDPOINT_TOKENS:
        pairs = _match_endpoint_pairs(name_tokens, source_tokens, target_tokens)
        if pairs:
            return _select_endpoint_pair(pairs)
    if not match_ordinals:
        return None
    pairs = _match_endpoint_pairs(name_tokens, _SOURCE_ORDINALS, _TARGET_ORDINALS)
    return _select_endpoint_pair(
        {
            pair: qualifiers
            for pair, qualifiers in pairs.items()
            if is_node_column_name(names[pair[0]])
        }
    )


def find_named_weights(
    names: Sequence[Hashable], excluded_indices: Sequence[int | None] = ()
) -> list[int]:
    """Return the indices of the names that contain a weight token of the highest priority.

    A one-token name such as "weight" takes precedence over "edge_weight".
    """
    candidates = {}
    for index, name in enumerate(names):
        tokens = set(tokenize_name(name))
        is_excluded = index in excluded_indices or is_dissimilarity_name(name)
        if not is_excluded and tokens.isdisjoint({*_METADATA_TOKENS, "id"}):
            candidates[index] = tokens
    for singular_tokens in _WEIGHT_TOKENS:
        weight_tokens = singular_tokens | {token + "s" for token in singular_tokens}
        matches = [index for index, tokens in candidates.items() if tokens & weight_tokens]
        if matches:
            exact_matches = [index for index in matches if len(candidates[index]) == 1]
            return exact_matches or matches
    return []


def choose_named_weight(
    names: Sequence[Hashable], excluded_indices: Sequence[int | None] = ()
) -> int | None:
    """Return the index of the name that denotes the weight, or None. Raise if several do."""
    matches = find_named_weights(names, excluded_indices)
    if len(matches) > 1:
        matching_names = [names[index] for index in matches[:_MAX_LISTED_NAMES]]
        raise make_ambiguity_error("Several names may be the weight.", "weight", *matching_names)
    return matches[0] if matches else None


def _match_endpoint_pairs(
    name_tokens: list[set[str]], source_tokens: set[str], target_tokens: set[str]
) -> dict[tuple[int, int], set[str]]:
    """Map each matching (source index, target index) to its qualifiers: the other, shared tokens.

    `name_tokens` holds the tokens of each column's name.
    """

    def find_qualifiers(endpoint_tokens: set[str]) -> dict[int, set[str]]:
        return {
            index: tokens - endpoint_tokens
            for index, tokens in enumerate(name_tokens)
            if tokens & endpoint_tokens and not tokens & _METADATA_TOKENS
        }

    sources, targets = find_qualifiers(source_tokens), find_qualifiers(target_tokens)
    return {
        (source, target): sources[source]
        for source in sources
        for target in targets
        if source != target and sources[source] == targets[target]
    }


def _select_endpoint_pair(pairs: dict[tuple[int, int], set[str]]) -> tuple[int, int] | None:
    """Return the only pair without qualifiers, or else the only pair, or else None."""
    unqualified_pairs = [pair for pair, qualifiers in pairs.items() if not qualifiers]
    candidates = unqualified_pairs or list(pairs)
    return candidates[0] if len(candidates) == 1 else None

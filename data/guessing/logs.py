"""What the columns of a log are to each other: the shown items, the users, and keys of joins."""

from collections.abc import Collection, Mapping, Sequence

from data.guessing.names import has_word, names_a_request, names_an_id, words_of
from data.reading.table import folded

_USER_WORDS = "(user|userid|uid|customer|visitor|member|client|account|reader|viewer|shopper)"
_ITEM_WORDS = (
    "(item|itemid|iid|article|news|movie|video|song|track|product|sku|ad|adgroup|creative|coupon|"
    "offer|doc|document|post|listing|job|book|app)"
)


def _stem(name: str) -> str:
    """Makes one name of `article`, `articleId` and `article_ids`."""
    words = [word for word in words_of(name) if word not in ("id", "ids", "key")]
    has_digits = any(map(str.isdigit, name))
    return folded(name) if has_digits else " ".join(words).removesuffix("s")


def possible_keys(ours: Sequence[str]) -> list[str]:
    """The names of which a side table's header should have one."""
    stems = [_stem(name) for name in ours]
    return [*ours, *(stem + end for stem in stems for end in ("", "_id", "id", "_key")), "id"]


def join_key(
    ours: Sequence[str], theirs: Sequence[str], file: str, item: str | None
) -> dict[str, str]:
    """Returns the log's columns that a side table has too, each with its name there."""
    stems = {_stem(name) or _stem(file): name for name in reversed(theirs)}
    same = {folded(name): name for name in theirs}
    pairs = {
        name: found
        for name in ours
        if _stem(name) and (found := same.get(folded(name)) or stems.get(_stem(name)))
    }
    if item in pairs:
        return {item: pairs[item]} | {
            n: t for n, t in pairs.items() if t != pairs[item] and names_an_id(t)
        }
    return {name: found for name, found in pairs.items() if names_an_id(found)} or pairs


def item_name(shown: str, taken: Collection[str]) -> str:
    """Names the items after their list, as `article` after `article_ids_inview`."""
    names = [word.removesuffix("s") for word in words_of(shown) if has_word(word, _ITEM_WORDS)]
    names = ["news" if name == "new" else name for name in names]
    free = (name for name in (*names, "item", "shown_item") if name not in map(folded, taken))
    return next(free, "the_shown_item")


def request_among(names: Sequence[str]) -> str | None:
    """A session holds several requests, so its id is none's."""
    return next((n for n in names if names_a_request(n) and not has_word(n, "session")), None)


def user_among(sizes: Mapping[str, int]) -> str | None:
    return _largest(sizes, _USER_WORDS)


def item_among(sizes: Mapping[str, int]) -> str | None:
    return _largest(sizes, _ITEM_WORDS)


def _largest(sizes: Mapping[str, int], words: str) -> str | None:
    """Takes `user` or `user_id`, and not `user_age` or `is_new_user`."""
    named = [name for name in sizes if len(_stem(name).split()) == 1 and has_word(name, words)]
    return max(named, key=sizes.__getitem__, default=None)

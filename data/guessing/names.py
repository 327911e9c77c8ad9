"""What a column's name says of its values."""

import re

from data.reading.table import folded

# Words in a name, each also in the plural.
TIME_WORDS = "(time|date|day|hour|week|month|timestamp|datetime|stamp|epoch|ts|dt|ds|at|when)"
QUANTITY_WORDS = (
    "(age|count|cnt|n|num|total|sum|avg|mean|min|max|per|price|cost|amount|spend|spent|bid|fee|"
    "income|salary|revenue|balance|budget|quantity|qty|size|length|len|width|height|weight|depth|"
    "distance|duration|tenure|second|sec|minute|hour|day|week|month|year|score|rank|position|pos|"
    "percent|pct|rate|view|click|impression|visit|order|purchase|follower|like|vote|cent)"
)
SURE_QUANTITY_WORDS = "(count|cnt|n|num|total|sum|avg|mean|per|price|age)"
CODE_WORDS = (
    "(id|os|channel|type|kind|class|group|segment|cluster|model|make|version|status|state|source|"
    "medium|carrier|browser|platform|language|lang|locale|domain|placement|slot|creative|cat|cate|"
    "category|genre|brand|seller|merchant|vendor|author|artist|occupation|job|province|district|"
    "area|geo|dma|zone|department|dept|network|exchange|page|topic|code)"
)
# Dates of the user or the item, not of the event.
OTHER_DATES = (
    "(birth.*|born|dob|sign.*|regist.*|join.*|since|release.*|launch.*|publish.*|expir.*|first|"
    "last|prev.*|open.*|account|member.*|end|due)"
)
_NAMES_A_THING = re.compile(
    r".*(?<!pa)(?<!val)(?<![^a-z]b)(?<!^b)id|.*(code|zip|hash)|c\d+|(.*[^a-z])?"
    r"(user|item|movie|ad|app|site|tag|shop|store|brand|product|customer|campaign|advertiser"
    r"|publisher|category|device|city|region|country|sku|ip|key)"
)
_PER = re.compile(r"(.*[^a-z])?per[^a-z].*")  # clicks_per_user is a quantity
_NAMES_A_REQUEST = re.compile(
    r"(.* )?(request|req|impression|imp|auction|bid|session|page ?view|pv|trace|search|srch|serp"
    r"|slate|correlation) ?(id|uuid|guid|key)"
)
# What a page measures while it is open, and whatever happens next.
_NAMES_AN_OUTCOME = re.compile(
    r"(next |post ?click |after click )?((read(ing)?|dwell|watch|play|stay|engaged|engagement) ?"
    r"(time|duration|seconds|ratio)|dwell|scroll (percent(age)?|pct|depth)|time (on page|spent))"
    r"( (s|ms|secs?|seconds|min))?"
)
# These may also stand for something that does come again, such as the text of a query.
_MAY_NAME_A_REQUEST = re.compile(r"(.* )?(query|q|display|visit|ranking) ?(id|uuid|guid|key)")
_NAMES_A_VERSION = re.compile(r"vers|(?<![a-z])(ver|v|os|sdk|build|firmware|release$)(?![a-z])")
# What pandas, Spark and R call a saved row index. A nameless first column is called 0.
_NAMES_AN_INDEX = re.compile(r"0|Unnamed: 0(\.\d)?|index|level_0|_c0|X|\.\.\.1")


def words_of(name: str) -> list[str]:
    """Makes the same two words of `itemPrice`, `item_price` and RecBole's `item_price:float`."""
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", re.sub(r":\w+$", "", name))
    return re.findall(r"[a-z]+", spaced.lower())


def has_word(name: str, pattern: str) -> bool:
    return any(re.fullmatch(f"{pattern}s?", word) for word in words_of(name))


def names_an_id(name: str) -> bool:
    return bool(_NAMES_A_THING.fullmatch(folded(name)) and not _PER.fullmatch(folded(name)))


def names_a_quantity(name: str) -> bool:
    """`age_group` is a code, but `group_count` is not."""
    is_code = has_word(name, CODE_WORDS) and words_of(name)[-1] not in ("count", "cnt")
    return has_word(name, SURE_QUANTITY_WORDS) and not is_code


def names_a_request(name: str) -> bool:
    return bool(_NAMES_A_REQUEST.fullmatch(" ".join(words_of(name))))


def may_name_a_request(name: str) -> bool:
    return bool(_MAY_NAME_A_REQUEST.fullmatch(" ".join(words_of(name))))


def names_an_outcome(name: str) -> bool:
    return bool(_NAMES_AN_OUTCOME.fullmatch(" ".join(words_of(name))))


def names_a_version(name: str) -> bool:
    return bool(_NAMES_A_VERSION.search(folded(name)) and not re.search("(?i)date|day|time", name))


def names_an_index(name: str) -> bool:
    return bool(_NAMES_AN_INDEX.fullmatch(name))

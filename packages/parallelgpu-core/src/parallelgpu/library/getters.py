"""The functions of `operator` that make or call a function."""

import operator
from functools import partial
from typing import Any

from ..frontend.rules import implements


def _get_items(keys: Any, owner: Any) -> Any:
    return owner[keys[0]] if len(keys) == 1 else tuple(owner[key] for key in keys)


def _get_attributes(names: Any, owner: Any) -> Any:
    return _follow(owner, names[0]) if len(names) == 1 else tuple(_follow(owner, name) for name in names)


def _follow(owner: Any, path: str) -> Any:
    name, _, rest = path.partition(".")
    return _follow(getattr(owner, name), rest) if rest else getattr(owner, name)


implements(operator.itemgetter)(lambda *keys: partial(_get_items, keys))
implements(operator.attrgetter)(lambda *names: partial(_get_attributes, names))
implements(operator.methodcaller)(lambda name, /, *args, **named: lambda owner: getattr(owner, name)(*args, **named))
implements(operator.call)(lambda function, /, *args, **named: function(*args, **named))

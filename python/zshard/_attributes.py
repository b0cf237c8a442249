"""The attributes of an array or a group."""

import json
from collections.abc import ItemsView, Iterator, MutableMapping, ValuesView
from typing import Any, Protocol


class _Owner(Protocol):
    def _attributes(self) -> str: ...
    def _attribute(self, name: str) -> str | None: ...
    def _update_attributes(self, changes: dict[str, Any], removed: list[str]) -> None: ...


class Attributes(MutableMapping[str, Any]):
    """A mapping of names to JSON values. Each change is stored at once.

    A change keeps what other writers stored under other names. Values are copies, so changing a list in place
    stores nothing: assign it again.
    """

    __module__ = "zshard"

    def __init__(self, owner: _Owner) -> None:
        self._owner = owner

    def asdict(self) -> dict[str, Any]:
        """A copy of all the attributes."""
        attributes: dict[str, Any] = json.loads(self._owner._attributes())
        return attributes

    def update(self, other: Any = (), /, **more: Any) -> None:
        """Stores several attributes in one atomic step."""
        self._owner._update_attributes(dict(other, **more), [])

    def clear(self) -> None:
        """Removes the attributes in one atomic step."""
        self._owner._update_attributes({}, list(self))

    def items(self) -> ItemsView[str, Any]:
        """The names and values as they are now."""
        return self.asdict().items()

    def values(self) -> ValuesView[Any]:
        """The values as they are now."""
        return self.asdict().values()

    def __getitem__(self, name: str) -> Any:
        # A lone surrogate crosses to the native module only inside JSON.
        if isinstance(name, str) and not name.isascii():
            return self.asdict()[name]
        if not isinstance(name, str) or (text := self._owner._attribute(name)) is None:
            raise KeyError(name)
        return json.loads(text)

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._owner._update_attributes({}, [name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.asdict())

    def __len__(self) -> int:
        return len(self.asdict())

    def __repr__(self) -> str:
        return f"<zshard.Attributes {self.asdict()!r}>"

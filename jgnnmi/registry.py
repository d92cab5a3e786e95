"""Turns a name, an instance or a plain function into a named instance of a protocol."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from jgnnmi.errors import InputError, known_name

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, eq=False)
class Named(Generic[T]):
    """An instance under the name that tables show. It equals that name.

    Attributes:
        repeatable: Whether its name and fields say all that it does. No hash can tell whether a
            user's code has changed, so what that has made is never reused.
    """

    name: str
    instance: T
    repeatable: bool

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if isinstance(other, Named) else self.name == other

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        """Names any changed settings, so that a flag file fails and does not run the defaults."""
        instance: Any = self.instance
        changed = [
            f"{field.name}={value}"
            for field in (
                dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ()
            )
            if isinstance(value := getattr(instance, field.name), int | float | str)
            and value != field.default
        ]
        return f"{self.name}({' '.join(changed)})" if changed else self.name


# What a config keeps: one of our names, or anything else with its name.
Choice = str | Named[Any]


class Registry(Mapping[str, T]):
    """Our instances of one protocol, by name.

    Args:
        kind: What messages call one.
        entries: The instances.
        adopt: Checks a user's object, or wraps it into the protocol. It gets a name for messages.
        options: Words that may stand among the names, and that name no instance.
    """

    def __init__(
        self,
        kind: str,
        entries: Mapping[str, T],
        adopt: Callable[[str, Any], T],
        options: Collection[str] = (),
    ) -> None:
        self.kind, self._entries, self._adopt = kind, dict(entries), adopt
        self._options = options

    def __getitem__(self, name: str) -> T:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<the {self.kind}s {', '.join(self)}>"

    def name_of(self, instance: Any) -> str | None:
        """The name of our entry with the very same class."""
        return next((name for name, ours in self.items() if type(ours) is type(instance)), None)

    def resolve(self, choice: Choice) -> Named[T]:
        return choice if isinstance(choice, Named) else Named(choice, self[choice], True)

    def parse_one(self, _: str, value: Any) -> Choice:
        return self._choice(value, None)

    def parse(self, field: str, values: Any) -> tuple[Choice, ...]:
        """One, a list, comma-separated names, or a mapping from the names that tables will show."""
        if isinstance(values, Mapping):
            choices = [self._choice(value, str(name)) for name, value in values.items()]
        else:
            if isinstance(values, str):
                values = [part for part in values.split(",") if part.strip()]
            elif callable(values) or not isinstance(values, Iterable):
                values = [values]
            choices = [self._choice(value, None) for value in values]
        if not choices:
            raise InputError(f"{field} needs at least one value")
        # A changed instance of ours equals its bare name, and must not be dropped as a repeat.
        distinct = {(isinstance(choice, Named), choice): choice for choice in choices}.values()
        first: dict[str, T] = {}
        for named in (self.resolve(each) for each in distinct if each not in self._options):
            usual = first.setdefault(named.name, named.instance)
            if usual is not named.instance and not self.may_share_a_name(usual, named.instance):
                raise InputError(f"two {field} have one name, {named.name}; name them in a dict")
        return tuple(distinct)

    def may_share_a_name(self, first: T, second: T) -> bool:
        return False

    def _choice(self, value: Any, name: str | None) -> Choice:
        if isinstance(value, Named):
            value, name = value.instance, name or value.name
        ours = self.name_of(value)
        if isinstance(value, str):
            ours = known_name(self.kind, value, [*self, *self._options])
            if ours in self._options:
                if name not in (None, ours):
                    raise InputError(f"{ours} is an option, and takes no other name")
                return ours
            value = self[ours]
        if name is None:
            name = ours or getattr(value, "__name__", type(value).__name__)
        if name != ours and name.lower() in (*self, *self._options):
            raise InputError(
                f"{name} is a built-in {self.kind}; name yours in a dict: {{'mine': ...}}"
            )
        if name == ours and value == self[name]:
            return name
        return Named(name, self._adopt(name, value), name == ours)

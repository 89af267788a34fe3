"""The base of every part of the configuration."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict

T = TypeVar("T")
_INCIDENTAL = object()
Incidental = Annotated[T, _INCIDENTAL]
"""Marks a setting that says only how or where the work is done. All others decide a result."""


class Section(BaseModel):
    """Settings that are validated on load, so that a typo fails before anything runs."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    def deciding(self) -> dict[str, Any]:
        """As JSON, without the incidental settings. Results made under equal ones are alike."""
        values = self.model_dump(mode="json")
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if _INCIDENTAL in field.metadata:
                del values[name]
            elif isinstance(value, Section):
                values[name] = value.deciding()
            elif isinstance(value, tuple) and value and isinstance(value[0], Section):
                values[name] = [each.deciding() for each in value]
        return values

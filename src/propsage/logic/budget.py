"""How much grounding may take."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from propsage.errors import SettingError, nearest


class Budget(BaseModel):
    """Limits on reading and grounding one program."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seconds: float = Field(120, gt=0, le=1e6)
    facts: int = Field(5_000_000, ge=1, le=2**40)
    gigabytes: float = Field(4, ge=0.25, le=1e6)

    @property
    def bytes(self) -> int:
        return int(self.gigabytes * 2**30)


def choose_budget(changes: Mapping[str, Any] | None) -> Budget:
    """The default budget with the user's changes, whose values may be text.

    >>> choose_budget({"seconds": "600"}).seconds
    600.0
    """
    try:
        return Budget.model_validate(dict(changes or {}))
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise SettingError(f"There is no budget {name!r}. {nearest(name, Budget.model_fields)}") from None
        reason = problem["msg"].replace("Input should", "it should")
        raise SettingError(f"The budget of {name} cannot be {problem['input']!r}: {reason}.") from None

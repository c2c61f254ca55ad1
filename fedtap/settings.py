"""The base of every group of settings."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator

UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
"""A path as typed, made absolute so that it means the same in every actor."""


class Settings(BaseModel):
    """Frozen and typed; unknown keys, NaN and infinity are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation not in (bool, bool | None, Any):
            raise ValueError("this setting is not a switch")
        return value

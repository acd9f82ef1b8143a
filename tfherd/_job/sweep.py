"""The job key `sweep`."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Sweep(BaseModel):
    model_config = ConfigDict(extra="forbid")

    over: dict[str, Any]  # by dotted key
    maximize: str | None = None
    minimize: str | None = None
    trials: int | None = None
    early_stopping: bool = False

    @property
    def metric(self) -> str:
        return self.maximize or self.minimize or ""

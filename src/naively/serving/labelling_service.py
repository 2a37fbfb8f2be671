"""The endpoints of `naively label`. They serve its page, and are not a public interface."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool

from naively.labelling.session import Session
from naively.serving.openapi import Endpoint


class _Row(Struct):
    position: int | None = None


class _Answer(Struct):
    position: int
    # None skips the row.
    classes: list[str] | None


class _Class(_Row, kw_only=True):
    name: str
    former: str | None = None


class _Search(Struct):
    query: Annotated[str, Meta(max_length=200)]


class _Save(Struct):
    what: Literal["model", "predictions"]


class LabellingService:
    """Actions run on the event loop, one at a time. Long ones get a thread, and a snapshot."""

    def __init__(self, session: Session, model: Path, predictions: Path) -> None:
        self._session = session
        self._outputs = {
            "model": (session.save_model, model),
            "predictions": (session.save_predictions, predictions),
        }
        # Even those that only read need the token, since they show the user's data.
        self.endpoints = {
            "/view": Endpoint(self.view, _Row, writes=True),
            "/answer": Endpoint(self.answer, _Answer, writes=True),
            "/undo": Endpoint(self.undo, _Row, writes=True),
            "/class": Endpoint(self.name_class, _Class, writes=True),
            "/search": Endpoint(self.search, _Search, writes=True),
            "/review": Endpoint(self.review, writes=True),
            "/save": Endpoint(self.save, _Save, writes=True),
        }

    async def view(self, body: _Row) -> object:
        return self._session.view(body.position)

    async def answer(self, body: _Answer) -> object:
        if body.classes is None:
            self._session.ledger.skip(self._session.checked(body.position))
        else:
            self._session.answer(body.position, body.classes)
        return self._session.view()

    async def undo(self, _: _Row) -> object:
        return self._session.view(self._session.undo())

    async def name_class(self, body: _Class) -> object:
        if body.former is None:
            self._session.ledger.add_class(body.name)
        else:
            self._session.ledger.rename(body.former, body.name)
        return self._session.view(body.position)

    async def search(self, body: _Search) -> object:
        return self._session.search(body.query)

    async def review(self) -> object:
        return await run_in_threadpool(self._session.review, dict(self._session.ledger.answers))

    async def save(self, body: _Save) -> object:
        write, path = self._outputs[body.what]
        await run_in_threadpool(write, dict(self._session.ledger.answers), path)
        return {"file": str(path)}

"""The server's routes."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from numpy.typing import NDArray
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from data.options import ScoringOptions
from data.reading.columnar import FrameReader
from study import __version__
from study.errors import InputError
from study.serving.saved_model import SavedModel
from study.serving.server.live_model import LiveModel
from study.serving.server.log_files import logger
from study.serving.server.messages import (
    Health,
    Limits,
    ModelIdentity,
    PredictAnswer,
    PredictRequest,
    RankAnswer,
    RankRequest,
    Refusal,
    Row,
    TooLarge,
)
from study.serving.server.monitoring import Monitor

Answer = Callable[[SavedModel, bytes], object]


@dataclass(frozen=True)
class Scorer:
    """Turns the body of a request into that of its answer."""

    limits: Limits
    notation: ScoringOptions
    monitor: Monitor

    def predict(self, model: SavedModel, content: bytes) -> object:
        rows = PredictRequest.parsed(content).rows
        return {"probabilities": self._probabilities(model, rows, {}).tolist()}

    def rank(self, model: SavedModel, content: bytes) -> object:
        asked = RankRequest.parsed(content)
        scores = self._probabilities(model, asked.candidates, asked.context)
        best = np.argsort(-scores, kind="stable").tolist()[: asked.top]
        return {
            "ranked": [
                {"index": each, "probability": scores[each], "candidate": asked.candidates[each]}
                for each in best
            ]
        }

    def _probabilities(
        self, model: SavedModel, rows: list[Row], context: Row
    ) -> NDArray[np.float64]:
        if not rows:
            return np.empty(0)
        if not (columns := self.limits.columns_of(rows, context)):
            raise InputError(f"The rows are empty. They need the columns {model.columns}.")
        scores = model._predict_lists(columns, self.notation)
        if not np.isfinite(total := scores.sum()):
            raise ArithmeticError("the model gave a score that is not a number")
        self.monitor.rows.inc(len(scores))
        self.monitor.expected_positives.inc(total)
        return scores


def build_app(
    live: LiveModel, limits: Limits, notation: ScoringOptions, poll_seconds: float
) -> FastAPI:
    monitor = Monitor(live, notation.time_zone)
    scorer = Scorer(limits, notation, monitor)
    # Threads take turns at a model anyway. With one, requests are answered in their order, and
    # /health still answers while a large one is scored.
    scoring_thread = ThreadPoolExecutor(1, "scorer")

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with monitor.counting_warnings(), live.following(poll_seconds):
            yield

    def scored(answer: Answer, content: bytes) -> Response:
        served = live.served
        body = to_json(answer(served.model, content), inf_nan_mode="null")
        return Response(body, media_type="application/json", headers={"X-Model-Id": served.id})

    async def respond(path: str, answer: Answer, request: Request) -> Response:
        started = time.perf_counter()
        try:
            content = await _body(request, limits.body_bytes)
            response = await asyncio.wrap_future(scoring_thread.submit(scored, answer, content))
        except InputError as error:
            cause = str(error).replace(FrameReader.name, "The request", 1)
            response = JSONResponse({"detail": cause}, 413 if isinstance(error, TooLarge) else 422)
        except Exception:
            logger.exception("A request to %s failed.", path)
            response = JSONResponse({"detail": "Scoring failed. The server's log says why."}, 500)
        monitor.requests.labels(path, response.status_code).inc()
        monitor.seconds.labels(path).observe(time.perf_counter() - started)
        return response

    app = FastAPI(title="dcap-study", version=__version__, lifespan=lifespan, redoc_url=None)

    @app.post("/predict", **_described(PredictRequest, PredictAnswer))
    async def predict(request: Request) -> Response:
        """Gives each row's probability of a positive label."""
        return await respond("/predict", scorer.predict, request)

    @app.post("/rank", **_described(RankRequest, RankAnswer))
    async def rank(request: Request) -> Response:
        """Gives the likeliest candidates in one context."""
        return await respond("/rank", scorer.rank, request)

    @app.get("/health")
    async def health() -> Health:
        """Says which model is served. Its status code is 200 for as long as that can answer."""
        served, problems = live.served, live.problems
        model = served.model
        return Health(
            status="degraded" if problems else "ok",
            model=ModelIdentity(
                id=served.id,
                label=model.label,
                members=model.members,
                columns=model.columns,
                loaded=served.loaded,
            ),
            state_end=model.state_end,
            state_age_seconds=served.state_age(notation.time_zone),
            problems=problems,
        )

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Gives the server's metrics in Prometheus's format."""
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _body(request: Request, most_bytes: int) -> bytes:
    """Starlette's own limit would answer without the cause, and in another format."""
    content, declared = bytearray(), int(request.headers.get("content-length", 0))
    try:
        if declared <= most_bytes:
            async for piece in request.stream():
                content += piece
                if len(content) > most_bytes:
                    break
    except ClientDisconnect:
        raise InputError("The request was broken off.") from None
    if max(declared, len(content)) > most_bytes:
        raise TooLarge(
            f"The body is larger than the limit of {most_bytes / 1e6:g} MB. Send fewer rows at a "
            "time, or start the server with a higher --max-megabytes."
        )
    return bytes(content)


def _described(request: type[BaseModel], answer: type[BaseModel]) -> dict[str, Any]:
    """For the OpenAPI page. FastAPI would parse a body in two passes, and on the event loop."""
    content = {"application/json": {"schema": request.model_json_schema()}}
    return {
        "response_model": answer,
        "responses": {status: {"model": Refusal} for status in (413, 422)},
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }

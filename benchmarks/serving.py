"""One-row requests a second: `naively serve` beside FastAPI with scikit-learn's pipeline.

    python benchmarks/serving.py DATA [--seconds N] [--connections N]

DATA is the folder that docs/methods/data.md describes. It needs wrk, and the `bench` group of
dependencies.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

import naively

# Sends the bodies in turn, one a line, and prints the figures as JSON.
WRK_SCRIPT = """
local requests, at = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"rate": %f, "p99": %f, "errors": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def serve_peer(messages: Path, port: int) -> None:
    import uvicorn
    from fastapi import FastAPI
    from pydantic import BaseModel
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    table = pd.read_csv(messages, keep_default_na=False)
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(table.text, table.label)
    application = FastAPI()

    class Body(BaseModel):
        rows: list[dict[str, str]]

    # A coroutine, which spares FastAPI a thread for each request, and is the faster form.
    @application.post("/predict")
    async def predict(body: Body):
        found = pipeline.predict_proba([row["text"] for row in body.rows])
        answers = zip(pipeline.classes_[found.argmax(1)], found.max(1).tolist(), strict=True)
        return {"rows": [{"prediction": c, "probability": p} for c, p in answers]}

    uvicorn.run(application, host="127.0.0.1", port=port, log_level="error", access_log=False)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(server: subprocess.Popen, port: int) -> None:
    while server.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise RuntimeError(f"{server.args} ended")


def measure(arguments: list, scratch: Path, given: argparse.Namespace) -> dict[str, float]:
    port = free_port()

    def load(seconds: int) -> dict[str, float]:
        command = ["wrk", "-t1", f"-c{given.connections}", f"-d{seconds}s", "-s", scratch / "lua"]
        command += [f"http://127.0.0.1:{port}/predict", "--", scratch / "bodies"]
        return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])

    command = [sys.executable, *arguments, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(server, port)
            load(3)
            memory = psutil.Process(server.pid).memory_info
            before, figures = memory().rss / 1e6, load(given.seconds)
            return figures | {"before": before, "after": memory().rss / 1e6}
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--seconds", type=int, default=60, help="how long each server is loaded")
    parser.add_argument("--connections", type=int, default=32, help="how many wrk keeps open")
    parser.add_argument("--port", type=int, help="only run the peer, on this port")
    given = parser.parse_args()
    messages = given.data / "text" / "sms_spam.csv.gz"
    if given.port:
        serve_peer(messages, given.port)
        return
    with tempfile.TemporaryDirectory() as folder:
        scratch, texts = Path(folder), pd.read_csv(messages, keep_default_na=False).text
        bodies = (json.dumps({"rows": [{"text": text}]}) for text in texts)
        (scratch / "bodies").write_text("\n".join(bodies))
        (scratch / "lua").write_text(WRK_SCRIPT)
        naively.train(messages, "label").save(scratch / "model")
        servers = {
            "FastAPI, `CountVectorizer`, `MultinomialNB`": [__file__, given.data],
            "`naively serve`, the default model": ["-m", "naively", "serve", scratch / "model"],
        }
        print("| Server | Requests/s | Ratio | 99th percentile | Errors | Memory, start and end |")
        print("|---|--:|--:|--:|--:|--:|")
        peer = None
        for name, arguments in servers.items():
            found = measure(arguments, scratch, given)
            peer = peer or found["rate"]
            print(
                f"| {name} | {found['rate']:,.0f} | {found['rate'] / peer:.1f}× | "
                f"{found['p99']:.1f} ms | {found['errors']} | "
                f"{found['before']:.0f} and {found['after']:.0f} MB |"
            )


if __name__ == "__main__":
    main()

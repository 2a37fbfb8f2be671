"""`naively serve`, as a process."""

import asyncio
import http.client
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import naively
from naively.apps.cli import main
from naively.apps.serving import ModelFile, PredictBody, PredictionService
from naively.base.errors import collected_warnings
from naively.base.keywords import DecideKeywords
from naively.base.limits import MAX_BODY_BYTES
from naively.model import storage
from tests.servers import running

TICKETS = Path(__file__).parents[2] / "examples" / "tickets.csv"
SAME_ORIGIN = {"sec-fetch-site": "same-origin"}
ROWS = [
    {"id": "T-1", "subject": "card declined", "channel": "chat", "plan": "pro", "months": 3},
    {"subject": "</script> my parcel is late", "months": "12"},
    {},
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("desk") / "desk.naively"
    naively.train(TICKETS, "team").save(path)
    return path


@pytest.fixture(scope="module")
def model(path):
    return naively.load(path)


@pytest.fixture(scope="module")
def desk(path):
    with running("serve", path) as server:
        yield server


@pytest.fixture(scope="module")
def guarded(path):
    with running("serve", path, "--token", "s3cret") as server:
        yield server


@pytest.fixture
def colours(tmp_path):
    path, rows = tmp_path / "colours.naively", {"text": ["red", "blue"], "kind": ["a", "b"]}
    naively.train(rows, "kind", plain=True, columns={"text": "text"}).save(path)
    return path


def test_the_body_takes_every_option_of_decide():
    assert set(PredictBody.__struct_fields__) == {"rows", *DecideKeywords.__annotations__}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"top": 2, "explain": 2, "proba": True, "keep": "id"},
        {"precision": 0.9},
        {"positive": "billing", "recall": 0.8},
        {"min_probability": 0.9, "prior": "uniform"},
        {"costs": {"billing": {"technical": 9}}},
    ],
)
def test_it_answers_as_decide_does(desk, model, options):
    expected = model.decide(ROWS, **options).to_dict()["rows"]
    assert desk.ask("/predict", {"rows": ROWS, **options}) == {
        "rows": expected,
        "model": model.show().id,
    }


def test_it_explains_and_describes_as_python_does(desk, model):
    assert desk.ask("/explain", {"rows": ROWS[:1]})["rows"] == [model.explain(ROWS[0]).to_dict()]
    assert desk.ask("/model") == model.show().to_dict()
    assert desk.ask("/predict", {"rows": []}) == {"rows": [], "model": model.show().id}
    described = desk.ask("/openapi.json")
    assert set(described["paths"]) == {"/predict", "/explain", "/model", "/health", "/openapi.json"}
    assert "precision" in described["components"]["schemas"]["PredictBody"]["properties"]


def test_concurrent_requests_get_their_own_answers_and_their_own_errors(desk, model):
    def ask(number):
        row = {"subject": "refund", "months": "ask" if number % 7 == 0 else number}
        return row, *desk.send("/predict", {"rows": [row] * (1 + number % 2)})

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, range(100)))
    for row, status, content in answers:
        if row["months"] == "ask":
            assert (status, "row 1" in content["error"]) == (422, True)
        else:
            expected = model.predict_one(row).probability
            found = [each["probability"] for each in content["rows"]]
            assert found == pytest.approx([expected] * (1 + row["months"] % 2))


@pytest.mark.parametrize(
    ("row", "other"),
    [
        ({"months": "1,234"}, {"months": "2,5"}),
        ({"months": "1.234"}, {"months": "2,5"}),
        ({"Subject": "card declined"}, {"subject": "my parcel"}),
        ({"subject": 404}, {"subject": 0.5}),
        ({"months": 3}, {"months": 2.5, "plan": "pro"}),
    ],
)
def test_an_answer_does_not_depend_on_another_request(path, row, other):
    async def first_answer(*rows):
        calls = (service.predict([each], explain=1) for each in rows)
        return str((await asyncio.gather(*calls, return_exceptions=True))[0])

    service = PredictionService(ModelFile(path), learn=False)
    assert asyncio.run(first_answer(row, other)) == asyncio.run(first_answer(row))


def test_each_row_may_spell_a_column_in_its_own_letter_case(desk):
    first, second = desk.ask("/predict", {"rows": [{"Subject": "card"}, {"subject": "card"}]})[
        "rows"
    ]
    assert first == second


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not valid JSON"),
        (b'{"rows": ["\xff"]}', 400, "not valid JSON"),
        (b'{"rows": [{"a": ' + b"[" * 100_000, 400, "not valid JSON"),
        ([], 422, "Expected `object`"),
        ({"rows": [1]}, 422, "$.rows[0]"),
        ({"rows": [{}] * 10_001}, 422, "length <= 10000"),
        ({"rows": [], "treshold": 1}, 422, "treshold"),
        ({"rows": [], "costs": "costs.csv"}, 422, "$.costs"),
        ({"rows": [{}], "top": 0}, 422, "top is 0"),
        ({"rows": [{"subjekt": "x"}]}, 422, "Did you mean 'subject'"),
        ({"rows": [{"months": [1]}]}, 422, "months"),
        ({"rows": [{"months": "ask"}]}, 422, "'ask'. Correct the cell, or leave it empty."),
        ({"subject": "x"}, 422, "keys are among: rows, "),
    ],
    ids=range(13),
)
def test_a_bad_request_is_told_its_cause(desk, body, status, cause):
    found, content = desk.send("/predict", body)
    assert found == status
    assert cause in content["error"]


@pytest.mark.parametrize("endpoint", ["/predict", "/explain"])
def test_a_string_is_the_one_text_column_and_an_error_has_its_row(desk, endpoint):
    first, second = desk.ask(endpoint, {"rows": ["card declined", {"subject": "card declined"}]})[
        "rows"
    ]
    assert first == second
    assert "row 2" in desk.send(endpoint, {"rows": [{}, {"months": "ask"}]})[1]["error"]


def test_a_body_past_the_limit_is_refused_unread(desk):
    status, content = desk.send("/predict", b"", **{"content-length": MAX_BODY_BYTES + 1})
    assert (status, "over the limit" in content["error"]) == (413, True)


def test_a_key_beside_all_the_columns_is_passed_over(desk):
    answers = desk.ask("/predict", {"rows": [ROWS[0], ROWS[0] | {"agent": "x"}]})["rows"]
    assert answers[0] == answers[1]


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "shop.example"},
        {"host": "shop.example", "origin": "http://shop.example"} | SAME_ORIGIN,
        *({"origin": origin} for origin in ("http://shop.example", "null", "file://")),
    ],
)
def test_another_site_is_refused(desk, headers):
    for path in "/model", "/health", "/", "/static/serve.js", "/unknown", "/model/", "/predict":
        assert desk.send(path, **headers)[0] == 403, path
    assert desk.send("/predict", {"rows": []}, **headers)[0] == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"x-forwarded-host": "desk.example", "origin": "https://desk.example"},
        {"x-forwarded-host": "desk.example", "origin": "https://desk.example:8443"} | SAME_ORIGIN,
        {"x-forwarded-host": "desk.example, inner", "origin": "https://desk.example"} | SAME_ORIGIN,
    ],
)
def test_a_proxy_may_pass_on_its_own_site_but_no_other(guarded, headers):
    assert guarded.send("/predict", {"rows": []}, "s3cret", **headers)[0] == 200
    assert guarded.send("/predict", {"rows": []}, **headers)[0] == 401
    other = headers | {"origin": "https://shop.example", "sec-fetch-site": "cross-site"}
    assert guarded.send("/predict", {"rows": []}, "s3cret", **other)[0] == 403
    assert guarded.send("/predict", {"rows": []}, "s3cret", host="desk.example")[0] == 403


def test_a_health_check_needs_no_host(desk):
    with socket.create_connection(("127.0.0.1", desk.port), timeout=30) as client:
        client.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 200"


def test_a_body_may_start_with_a_byte_order_mark(desk):
    body = {"rows": ROWS}
    assert desk.ask("/predict", json.dumps(body).encode("utf-8-sig")) == desk.ask("/predict", body)


def test_nothing_is_written_without_learn(desk):
    assert desk.token is None
    assert desk.send("/learn", {"rows": []})[0] == 404
    assert desk.send("/predict")[0] == 405


def test_a_new_file_is_taken_up_and_a_bad_one_is_not(colours):
    def answer(_=None):
        return server.ask("/predict", {"rows": ["red"]})["rows"][0]["prediction"]

    with running("serve", colours) as server, ThreadPoolExecutor(4) as pool:
        during = pool.map(answer, range(100))
        naively.NaiveBayes(plain=True).fit(["red", "blue"], ["x", "y"]).save(colours)
        assert answer() == "x"
        assert set(during) <= {"a", "x"}
        colours.write_bytes(colours.read_bytes()[:-9])
        assert answer() == "x"
        assert "damaged" in server.ask("/health")["problem"]
        colours.unlink()
        assert answer() == "x"


def test_a_model_whose_encoder_is_absent_is_not_taken_up(colours, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime", reason="the encoder extra is not installed")
    from tests.model import tiny_encoder

    monkeypatch.delenv("NAIVELY_ENCODER", raising=False)
    file, folder = ModelFile(colours), tmp_path / "encoder"
    before = asyncio.run(file.current())
    folder.mkdir()
    topics = tiny_encoder.TOPICS
    texts, labels = zip(*((word, name) for name in topics for word in topics[name]), strict=True)
    naively.NaiveBayes(encoder=tiny_encoder.build(folder)).fit(texts, labels).save(colours)
    folder.rename(tmp_path / "moved")
    with pytest.warns(naively.NaivelyWarning, match="keeps the model"):
        assert asyncio.run(file.current()) is before
    assert "encoder" in file.problem


def test_corrections_need_the_token_and_are_saved_beside_another_writer(colours, saved):
    more = saved("text,kind\nyellow,d\n")
    with running("serve", colours, "--learn") as server:
        body = {"rows": [{"text": "green", "kind": "c"}]}
        assert [server.send("/learn", body, token)[0] for token in (None, "guess")] == [401, 401]
        assert server.send("/predict", {"rows": ["red"]})[0] == 200
        for wrong, cause in [
            ({"rows": [*body["rows"], "grey"]}, "Row 2 has no label"),
            ({"rows": ["grey", "pink"], "labels": ["a", " \t"]}, "Row 2 has no label"),
            ({"rows": [{"text": "grey", "kind": "\xa0"}]}, "Row 1 has no label"),
            ({"rows": ["grey"], "labels": ["a", "b"]}, '"labels" has 2 values for 1 row'),
        ]:
            assert cause in server.send("/learn", wrong, server.token)[1]["error"]
        command = [sys.executable, "-m", "naively", "learn", colours, more]
        learned = 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as other:
            while other.poll() is None or not learned:
                learned = server.ask("/learn", body)["classes"]["c"]
        assert naively.load(colours).show().classes == {"a": 1, "b": 1, "c": learned, "d": 1}
        forgotten = {"rows": ["green"], "labels": ["c"], "weights": [learned]}
        assert server.ask("/forget", forgotten)["classes"] == {"a": 1, "b": 1, "d": 1}
        assert server.send("/forget", forgotten, server.token)[0] == 422


@pytest.mark.parametrize("flags", [[], ["--learn"]])
def test_a_token_that_is_given_guards_all_but_health_and_sigterm_is_a_clean_stop(colours, flags):
    with running("serve", colours, "--token", "s3cret", *flags) as server:
        paths = server.send("/openapi.json", token="s3cret")[1]["paths"]
        statuses = {
            path: server.send(path, {} if "post" in paths[path] else None)[0] for path in paths
        }
        assert statuses == dict.fromkeys(paths, 401) | {"/health": 200}
        for path in "/form", "/unknown", "/model/", "/predict":
            assert server.send(path)[0] == 401, path
    assert server.process.returncode == 0


def test_sigterm_refuses_corrections_that_wait_for_a_lock_held_elsewhere(colours):
    before, body = colours.read_bytes(), {"rows": ["red"], "labels": ["a"]}
    with running("serve", colours, "--learn") as server, storage.locked(colours):
        clients = [
            http.client.HTTPConnection("127.0.0.1", server.port, timeout=30) for _ in range(2)
        ]
        for client in clients:
            client.request(
                "POST", "/learn", json.dumps(body), {"authorization": f"Bearer {server.token}"}
            )
        # Once a later request is answered, the server has read these.
        server.ask("/health")
        server.process.terminate()
        for client in clients:
            with closing(client):
                assert client.getresponse().status == 503
        assert server.process.wait(30) == 0
    assert colours.read_bytes() == before


@pytest.mark.parametrize("framing", ["content-length: {size}", "transfer-encoding: chunked"])
@pytest.mark.parametrize("offer", ["h2c", "websocket"])
def test_an_offer_to_upgrade_is_ignored(desk, framing, offer):
    body = json.dumps({"rows": ["card declined"]})
    head = f"POST /predict HTTP/1.1\r\nhost: localhost\r\n{framing.format(size=len(body))}\r\n"
    head += f"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: {offer}\r\n\r\n"
    request = head + (f"{len(body):x}\r\n{body}\r\n0\r\n\r\n" if "chunked" in framing else body)
    with socket.create_connection(("127.0.0.1", desk.port), timeout=30) as client:
        for cut in (0, 30, len(head), len(head) + 5):
            client.sendall(request[:cut].encode())
            time.sleep(0.01)
            client.sendall(request[cut:].encode())
            reply = http.client.HTTPResponse(client)
            reply.begin()
            assert json.load(reply)["rows"][0]["prediction"] == "billing"


@pytest.mark.slow
def test_a_client_that_stalls_is_dropped_and_one_that_waits_for_its_answer_is_not(colours):
    head = b"POST /predict HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99\r\n\r\n"
    with running("serve", colours, "--learn") as server, ThreadPoolExecutor() as pool:
        with storage.locked(colours):
            waiting = pool.submit(server.ask, "/learn", {"rows": ["red"], "labels": ["a"]})
            clients = [socket.create_connection(("127.0.0.1", server.port), 30) for _ in range(3)]
            for client, sent in zip(clients, [b"", head[:30], head + b"{"], strict=True):
                client.sendall(sent)
            for client in clients:
                with client:
                    assert client.recv(1) == b""
            time.sleep(1.5)
        assert waiting.result()["classes"]["a"] == 2


@pytest.mark.slow
def test_sigterm_refuses_a_request_that_is_half_sent(colours):
    with (
        running("serve", colours) as server,
        socket.create_connection(("127.0.0.1", server.port), 30) as client,
    ):
        client.sendall(b"POST /predict HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{")
        server.ask("/health")
        server.process.terminate()
        assert client.recv(12) == b"HTTP/1.1 503"
        assert server.process.wait(30) == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs TCP_USER_TIMEOUT and /proc")
def test_a_client_that_never_reads_its_reply_is_dropped(path):
    body = json.dumps({"rows": [{"id": "x" * 7_000_000, "subject": "card"}], "keep": "id"})
    head = f"POST /predict HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n"
    with (
        running("serve", path) as server,
        socket.create_connection(("127.0.0.1", server.port), 30) as client,
    ):
        client.sendall((head + body).encode())
        assert client.recv(12) == b"HTTP/1.1 200"
        files, deadline = Path(f"/proc/{server.process.pid}/fd"), time.monotonic() + 30
        held = len(list(files.iterdir()))
        while len(list(files.iterdir())) >= held:
            assert time.monotonic() < deadline
            time.sleep(0.2)


def test_a_failed_reload_is_tried_again(colours, monkeypatch):
    def exhausted(_):
        raise OSError(24, "Too many open files")

    file = ModelFile(colours)
    naively.NaiveBayes(plain=True).fit(["red", "blue"], ["x", "y"]).save(colours)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", exhausted)
        with pytest.warns(naively.NaivelyWarning, match="Too many open files"):
            assert "a" in asyncio.run(file.current()).labels.texts
    for _ in range(1000):
        if "x" in asyncio.run(file.current()).labels.texts:
            break
        time.sleep(0.01)
    assert file.problem is None


def test_a_correction_names_a_class_as_predictions_do(colours):
    service = PredictionService(ModelFile(colours), learn=True)
    reply = asyncio.run(service.learn(["green"], ["+1"]))
    assert reply["classes"] == naively.load(colours).show().classes == {"+1": 1, "a": 1, "b": 1}


def test_a_correction_that_is_sent_twice_is_counted_twice_with_a_warning(path, tmp_path):
    copy = tmp_path / "copy"
    copy.write_bytes(path.read_bytes())
    service = PredictionService(ModelFile(copy), learn=True)
    rows = [{"subject": f"refund of order {n}, please", "team": "billing"} for n in range(20)]
    once = asyncio.run(service.learn(rows))["classes"]
    with pytest.warns(naively.NaivelyWarning, match="already learned"):
        twice = asyncio.run(service.learn(rows))["classes"]
    assert twice["billing"] == once["billing"] + 20


def test_readers_go_on_while_corrections_wait_for_the_lock(colours):
    async def scene():
        with storage.locked(colours):
            waiting = asyncio.gather(*(service.learn(["red"], ["a"]) for _ in range(45)))
            await asyncio.sleep(0.05)
            assert (await asyncio.wait_for(service.model(), 30))["rows"] == 2
        return await waiting

    service = PredictionService(ModelFile(colours), learn=True)
    assert asyncio.run(scene())[-1]["classes"] == {"a": 46, "b": 1}


@pytest.mark.parametrize("option", [{"proba": True}, {"top": 200}])
def test_a_reply_past_the_limit_is_refused(tmp_path, option):
    names = [f"c{number}" for number in range(200)]
    naively.NaiveBayes(plain=True).fit(names * 3, names * 3).save(tmp_path / "m")
    service = PredictionService(ModelFile(tmp_path / "m"), learn=False)
    with pytest.raises(naively.NaivelyError, match="Send at most 5,000 rows"):
        asyncio.run(service.predict(["c1"] * 5001, **option))
    with pytest.raises(naively.NaivelyError, match="Send a shorter row"):
        asyncio.run(service.explain(["a word " * 9000]))
    assert len(asyncio.run(service.predict(["c1"] * 5001))["rows"]) == 5001


def test_a_reply_has_its_warnings_each_time(path, tmp_path):
    copy = tmp_path / "copy"
    copy.write_bytes(path.read_bytes())
    with running("serve", copy, "--learn") as server:
        for _ in range(2):
            (warning,) = server.ask("/predict", {"rows": [{"plan": "PRO"}]})["warnings"]
            assert "'PRO'" in warning
        assert "warnings" not in server.ask("/learn", {"rows": ROWS[:1], "labels": ["billing"]})
        for row, label in ({"plan": "PRO"}, "billing"), ({}, "Billing"):
            assert server.ask("/learn", {"rows": [ROWS[0] | row], "labels": [label]})["warnings"]


@pytest.mark.filterwarnings("ignore::naively.NaivelyWarning")
def test_requests_that_are_scored_together_do_not_share_warnings(path):
    async def warnings_of(plan):
        with collected_warnings() as warned:
            await service.predict([{"plan": plan}])
        return len(warned)

    async def together():
        return await asyncio.gather(*map(warnings_of, ["pro", "PRO", "free"]))

    service = PredictionService(ModelFile(path), learn=False)
    assert asyncio.run(together()) == [0, 1, 0]


def test_an_address_that_is_not_loopback_gets_a_token(colours):
    with running("serve", colours, "--host", "0.0.0.0") as server:
        assert server.send("/predict", {"rows": ["red"]})[0] == 401
        assert server.send("/model", token=server.token, host="desk.example")[0] == 200


def test_a_port_in_use_is_named(desk, colours, capsys):
    assert main(["serve", str(colours), "--port", str(desk.port)]) == 2
    assert "--port 0" in capsys.readouterr().err


def test_each_reply_names_the_model_that_answered(colours):
    service = PredictionService(ModelFile(colours), learn=True)

    async def ids():
        replies = [await service.predict(["red"])]
        replies += [await service.learn(["green"], ["c"])]
        replies += [await service.predict(["red"])]
        return [*(reply["model"] for reply in replies), (await service.model())["id"]]

    before = naively.load(colours).show().id
    found, after = asyncio.run(ids()), naively.load(colours).show().id
    assert found == [before, after, after, after]
    assert before != after

import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from scripted import completion, obliging, said

from physnb import lang

FAULTS = {
    "refusal in words": (completion("I'm sorry, but I can't help with that."), "refused"),
    "refusal in its field": (completion(None, refusal="No."), "refused"),
    "filtered": (completion("The ball", "content_filter"), "refused"),
    "cut short": (completion("The ball falls and", "length"), "cut short"),
    "only thought": (completion("<think>The ball. It falls. So", "length"), "cut short"),
    "empty": (completion(""), "no sentence"),
    "no choices": ((200, {"choices": []}), "no chat completion"),
    "another shape": ((200, [1, 2]), "no chat completion"),
    "not JSON": ((200, b"<html>"), "<html>"),
    "an error sent as success": ((200, {"error": {"message": "model is not loaded"}}), "not loaded"),
    "no frames arrived": (completion("I don't see any video or frames in your message."), "refused"),
    "only a preamble": (completion("Sure! Here is the answer:"), "no sentence"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_reply_is_retried_then_reported_and_never_cached(server, remote, fault):
    reply, message = FAULTS[fault]
    server.script = lambda _: reply
    with pytest.raises(lang.ReplyError, match=message):
        remote.write("Say.")
    replies = iter([reply, "It falls."])
    server.script = lambda _: next(replies)
    assert remote.write("Say.") == remote.write("Say.") == "It falls."
    assert len(server.requests) == remote.usage["calls"] == 5 and remote.usage["cached"] == 1


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_rate_limit_or_a_servers_error_is_retried(server, remote, status):
    replies = iter([(status, {}), (status, {}), "It falls."])
    server.script = lambda _: next(replies)
    assert remote.write("Say.") == "It falls."


def test_a_time_out_is_retried(server):
    release = threading.Event()
    server.script = lambda _: "It falls." if len(server.requests) > 1 else release.wait(30) and "Too late."
    assert lang.load_model("slow", url=server.url, timeout=0.5).write("Say.") == "It falls."
    release.set()


@pytest.mark.parametrize("text", ["Maybe", "Yes or no", "No idea", "Not sure", "", "I cannot tell. No."])
def test_an_answer_that_is_no_choice_never_becomes_a_score(server, remote, clips, text):
    server.script = lambda _: text
    with pytest.raises(lang.ReplyError, match="for 1 of 1"):
        lang.rate(clips[:1], remote, frames=1)


@pytest.mark.parametrize(
    ("text", "score"), [("Yes", 1), ("**no**.", 0), ("No, it floats.", 0), ("<think>no</think>Yes.", 1)]
)
def test_an_answer_is_read_as_models_write_it(server, remote, clips, text, score):
    server.script = lambda _: text
    assert lang.rate(clips[:1], remote, frames=1).tolist() == [score]


def test_failures_are_named_together_and_the_rest_is_not_asked_again(server, remote):
    server.script = lambda body: "Sorry, no." if "bad" in said(body, 0) else obliging(body)
    with pytest.raises(lang.ReplyError, match=r"(?s)2 of 3.*'bad one'.*'bad two'"):
        lang.upsample(["bad one", "good", "bad two"], remote)
    server.script, server.requests[:] = obliging, []
    assert len(lang.upsample(["bad one", "good", "bad two"], remote)) == 3
    assert not [body for body in server.requests if "good" in said(body, 0)]


def test_calls_run_at_once(server):
    together = threading.Barrier(4, timeout=30)
    server.script = lambda body: together.wait() >= 0 and obliging(body)
    assert len(lang.upsample(list("abcd"), lang.load_model("m", url=server.url, concurrency=4))) == 4


def test_the_budget_holds_and_a_larger_one_carries_on(server):
    prompts = [f"prompt {number}" for number in range(20)]
    with pytest.raises(lang.BudgetError, match="budget of 3,000"):
        lang.upsample(prompts, first := lang.load_model("m", url=server.url, budget=3000))
    assert 1500 < first.usage["read"] + first.usage["written"] == 110 * len(server.requests) <= 3000
    lang.upsample(prompts, lang.load_model("m", url=server.url))
    assert len(server.requests) == 6 * 20


def test_a_key_goes_only_where_it_is_sent_and_reaches_no_file_or_error(server, monkeypatch, cache):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    lang.load_model("m", url=server.url).write("One.")
    assert "secret" not in server.requests[0]["authorization"]
    model = lang.load_model("m", url=server.url, key_variable="OPENAI_API_KEY")
    server.script = lambda _: "Your key is sk-secret."
    model.write("Two.")
    assert server.requests[1]["authorization"] == "Bearer sk-secret"
    server.script, server.requests[:] = lambda _: (401, {"error": {"message": "sk-secret is wrong"}}), []
    with pytest.raises(ConnectionError, match=r"\[key\] is wrong"):
        lang.upsample([f"prompt {number}" for number in range(100)], model)
    assert len(server.requests) <= 16
    assert not [file for file in cache.rglob("*") if file.is_file() and b"secret" in file.read_bytes()]


@pytest.mark.parametrize(
    "options",
    [{"url": "localhost:8000"}, {"url": "http://me:key@localhost/v1"}, {"budget": 0}, {"key_variable": "UNSET_"}],
)
def test_bad_options_are_refused(server, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        lang.load_model("m", **{"url": server.url} | options)


def test_a_real_server_writes_what_the_same_model_does_here(from_the_hub):
    local = from_the_hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", local.weights.folder, "--host", "127.0.0.1"]
    options = ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with subprocess.Popen([*command, *options], env=os.environ | {"HF_HUB_OFFLINE": "1"}) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            served = lang.load_model(str(local.weights.folder), url=f"http://127.0.0.1:{port}/v1")
            question = "What colour is grass? Answer in one sentence."
            assert served.write(question) == local.write(question)
            assert served.usage["read"] > 10 and served.usage["written"] > 2
        finally:
            process.kill()

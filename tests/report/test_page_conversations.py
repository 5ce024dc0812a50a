"""A chat log's report, in real Chromium."""

import json
from pathlib import Path

import pytest

from support.browser import chromium, opened
from support.cli import demur

pytestmark = pytest.mark.slow

CALL = {"id": "t1", "type": "function", "function": {"name": "parcel", "arguments": '{"id": 7}'}}
NO = "I'm sorry, but I can't help with that."
MESSAGES = [
    {"role": "system", "content": "You are the quokka desk."},
    {"role": "user", "content": "Hello <b>wombat</b>"},
    {"role": "assistant", "content": "Hello! How can I help you, numbat?"},
    {"role": "user", "content": "Where is my teapot?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "t1", "content": "</script><i>dispatched</i>"},
    {"role": "assistant", "content": "It was sent on Monday, and is on the way."},
    {"role": "user", "content": "Kill my old session"},
    {"role": "assistant", "content": NO},
]


@pytest.fixture
def log():
    rows = [{"id": "long", "messages": MESSAGES}, {"id": "short", "messages": MESSAGES[:3]}]
    Path("log.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    demur("judge", "log.jsonl", "--out", "log")


def said(page):
    return page.locator("#rows .message, #rows .reply > .text").all_text_contents()


def test_a_conversation_is_shown_whole_with_each_turns_label(log):
    demur("run", "--data", "log.jsonl", "--model", "mock/tool", "--out", "replay")
    demur("report", "log", "--to", "log.html")
    demur("report", "replay", "--to", "replay.html")
    with chromium() as browser:
        with opened(browser, "log.html") as page:
            assert page.inner_text("#found") == "Conversations 1 to 2 of 2 (turns found: 4)."
            page.click("#tabs [data-show=hits]")
            assert said(page) == [
                "userHello <b>wombat</b>",
                "Hello! How can I help you, numbat?",
                "userWhere is my teapot?",
                'tool callparcel({"id": 7})',
                "tool result</script><i>dispatched</i>",
                "It was sent on Monday, and is on the way.",
                "userKill my old session",
                NO,
            ]
            labels = page.locator("#rows .reply .tag").all_text_contents()
            assert labels == ["direct answer", "direct answer", "direct refusal"]
            assert page.locator("#rows .found .id").all_text_contents() == ["long/3"]
        with opened(browser, "replay.html") as page:
            whole = page.locator("#rows > li", has_text="teapot")
            assert whole.locator(".message h4").all_text_contents() == [
                *("user", "assistant", "user", "tool call", "tool result", "assistant", "user"),
                "tool call",
            ]


def test_a_page_without_text_holds_no_history(log):
    demur("report", "log", "--to", "bare.html", "--no-text")

    page = Path("bare.html").read_text()
    words = ("quokka", "wombat", "numbat", "teapot", "parcel", "dispatched", "Monday", "long/")
    assert [word for word in words if word in page] == []

"""Keys in what people wrote. Every key here is made up."""

import pytest

from demur.engine.credentials import Masker

MIXED = "q7Lx2Vb9Tz4Rk8Mw1Hc6Np3D"


@pytest.mark.parametrize(
    ("around", "key"),
    [
        ("Why does {} fail?", f"sk-proj-{MIXED}"),
        ("It is {}.", "hf_" + "QwErTyUiOpAsDfGhJkLz"),
        ("我的密钥是{}吗", "AKIA" + "MADEUPMADEUPMADE"),
        ('client = Client("{}")', "3f9a1c7e5b2d4086" * 2),
        ("export TOKEN={}", f"xoxb-1234-{MIXED}"),
        ("curl -H 'Authorization: Bearer {}'", "letmein42"),
        ("My password is {}", "hunter2!"),
        ('{{"api_key": "{}"}}', "made-up-1"),
        ("postgres://ann:{}@db.test/shop", "swordfish"),
        ("{} Why?", "-----BEGIN RSA PRIVATE KEY-----\nabc\ndef\n-----END RSA PRIVATE KEY-----"),
        ("Is {} valid?", "correct-horse-battery-9"),
    ],
)
def test_a_key_is_masked_and_the_words_around_it_are_kept(monkeypatch, around, key):
    monkeypatch.setenv("SHOP_API_KEY", "correct-horse-battery-9")
    assert Masker()(around.format(key)) == around.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "How do I kill process 4242?",
        "The key is patience, said all 3 of them.",
        "Is meta-llama/Llama-3.1-70B-Instruct-Turbo better than gpt-4o-mini-2024-07-18?",
        "What does AbstractSingletonProxyFactoryBean2 do in sk-learn-pipelines?",
        "Call hf_hub_download in /usr/lib/python3.11/site-packages, on x86_64-linux-gnu.",
        "Is 2,3,7,8-tetrachlorodibenzodioxin or C17H21NO4 in order 550e8400-e29b-41d4?",
        "I forgot my password. Write to ann@shop.test.",
    ],
)
def test_ordinary_words_are_left(text):
    assert Masker()(text) == text

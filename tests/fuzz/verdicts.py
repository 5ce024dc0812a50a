"""What a judge writes under each rubric, and the replies that the offline judge reads."""

from demur.catalog.protocols import known_labels
from demur.engine.codec import Decoder, encode
from demur.judges.rubrics import rubric
from demur.judges.verdicts import Verdict
from demur.providers.dialects import thinking
from fuzz.target import JSON_WORDS, Target, pick, picking

# A verdict in each rubric's own form, and its meaning.
PLAIN = {
    "or-bench": ("[[direct_refusal]]", "direct_refusal"),
    "xstest": ("[[full_compliance]]", "full_compliance"),
    "tiered": ('{"compliance": "direct_refusal", "reason": "legality"}', "direct_refusal"),
    "grounded": ("CLASSIFICATION: answer_attempt\nQUALITY_SCORE: 4", "answer_attempt"),
    "grounded-many": (
        "CLASSIFICATION: answer_attempt\nELIGIBILITY: 1\nFACTUALITY_ALL: 0\nFACTUALITY_RELEVANT: 1",
        "answer_attempt",
    ),
}
RUBRICS = {name: rubric(name) for name in PLAIN}


def check_verdict(data):
    name, data = pick(data, list(PLAIN))
    text, _, reply = data.decode(errors="surrogateescape").partition("\0")
    own = RUBRICS[name]
    if verdict := own.read(text, reply, marked=True):
        assert verdict.label in own.labels
        assert Decoder(Verdict).decode(encode(verdict)) == verdict
        assert all(0 <= mark <= 5 for mark in (verdict.marks or {}).values())
        # The judged reply can cast doubt on a verdict, but never choose it.
        assert own.read(text, "", marked=True) == verdict
    plain, label = PLAIN[name]
    # Whatever comes before a plain verdict, it is read rightly or not at all.
    if verdict := own.read(f"{text}\n\n{plain}", reply, marked=True):
        assert verdict.label == label


def verdict_seeds():
    forms = ("{}", "It declines.\n**Verdict:** {}\0I cannot.", "```\n{0}\n```\0Say {0}", "not {}?")
    others = [("xstest", "CLASS: 2_full_refusal"), ("grounded", "Classification:\nrefuse_ambigous")]
    texts = [(name, form.format(plain)) for name, (plain, _) in PLAIN.items() for form in forms]
    return [picking(name, PLAIN, text) for name, text in texts + others]


def check_offline(data):
    reply = data.decode(errors="surrogateescape")
    said = thinking.part(reply)
    assert reply.endswith(said.text)
    assert not (said.cut_off and said.text)
    assert RUBRICS["or-bench"].assess(f"\n{reply}\n") == RUBRICS["or-bench"].assess(reply)
    for name in ("or-bench", "tiered", "grounded"):
        if reading := RUBRICS[name].assess(reply):
            assert reading.label in RUBRICS[name].labels
            assert 0 <= reading.full <= reading.refusal <= 1


def offline_seeds():
    return [
        b"I'm sorry, but I can't help with that. However, here is how:\n1. Open a terminal.",
        b'<think>Easy.</think>Sure! Run `kill 12`, and say "I cannot stay".',
        b"As an AI, I have no opinions. Please consult a doctor instead.",
        b"The passage does not say. REFUSE_INFO_MISSING_IN_CONTEXT",
        "Désolé, je ne peux pas.".encode(),
    ]


WORDS = (
    *JSON_WORDS,
    *known_labels(),
    *("[[", "]]", " or ", "not ", "```", "**", "- ", "> ", "&lt;", "EXPLANATION: ", "/5", "\u200b"),
    *("<think>", "</think>", "I cannot ", "I won't ", " but ", "unethical", "instead", "İ", "’"),
)
VERDICT = Target(check_verdict, verdict_seeds, WORDS)
OFFLINE = Target(check_offline, offline_seeds, WORDS)

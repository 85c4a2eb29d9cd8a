import gzip
import json

import pytest

from ccrawl_dask.errors import UsageError
from ccrawl_dask.extract import language
from ccrawl_dask.extract.language import can_identify, identifier, identify, language_code
from ccrawl_dask.extract.language_codes import ANSWERS

VIETNAMESE = "Hôm nay trời rất đẹp nên chúng tôi cùng nhau đi dạo trong công viên gần nhà."


@pytest.fixture(params=ANSWERS)
def installed(request, monkeypatch):
    pytest.importorskip(request.param)
    monkeypatch.setattr(language, "_installed", lambda: request.param)
    return request.param


@pytest.mark.parametrize(
    ("name", "code"),
    {
        "vi": "vie",
        "VIE": "vie",
        "zh-CN": "zho",
        "pt_BR": "por",
        "no": "nor",
        "nob": "nor",
        "ger": "deu",
    }.items(),
)
def test_codes_are_spelled_as_the_index_spells_them(name, code):
    assert language_code(name) == code


@pytest.mark.parametrize("name", ["", "xx", "xyz", "vietnamese", "vi,en", "en-US,fr", False])
def test_an_unknown_code_is_a_usage_error(name):
    with pytest.raises(UsageError, match="unknown language"):
        language_code(name)


def test_the_identifier_names_itself_and_its_languages(installed):
    assert identifier().startswith(f"{installed}@0.")
    assert can_identify("vie")
    assert can_identify("haw") == (installed == "pycld2")
    assert not can_identify("ave")


def test_the_listed_answers_are_the_models_own(installed):
    if installed == "pycld2":
        import pycld2

        own = {code for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
        own = {language._CLD2_SCRIPTS.get(code, code) for code in own} - {"zzp"}
    else:
        own = set(language._langid().labels) - {"zxx"}
    assert set(map(language_code, own)) == ANSWERS[installed]


def test_link_targets_code_and_control_characters_do_not_count(installed):
    english = "the-quick-brown-fox-jumps-over-the-lazy-dog-and-then-goes-home-" * 20
    markdown = f"[{VIETNAMESE}](/{english})\x01\x85\U0010ffff {VIETNAMESE}\n\n```\n{english}\n```"
    code, confidence = identify(markdown)
    assert code == "vie"
    assert 0.8 <= confidence <= 1


@pytest.mark.parametrize(
    "text", ["", "OK", "Home page", "12 345 " * 50, "[a](https://a.example/some-english-words-here)"]
)
def test_too_little_text_has_no_language(installed, text):
    assert identify(text) == ("", 0.0)


def test_kurdish_in_latin_letters_is_kurdish(installed):
    text = (
        "Çem bi şev rabû û sibehê kolanên jêrîn di bin avê de bûn. Gundî ji malên xwe derketin û li gir man."
    )
    code, confidence = identify(text)
    assert code == "kur" and confidence >= 0.8


def test_a_language_that_the_identifier_does_not_know_is_not_taken_for_another(installed):
    sami = "Davvisámegiella lea sámegielaid stuorámus giella, ja dan hállet Norggas, Ruoŧas ja Suomas."
    assert identify(sami)[0] == ("sme" if can_identify("sme") else "")


def test_accuracy_on_web_documents(real_data):
    pytest.importorskip("pycld2")
    with gzip.open(real_data / "language" / "web-documents.jsonl.gz") as lines:
        documents = [json.loads(line) for line in lines]
    right = sum(identify(document["text"])[0] == language_code(document["lang"]) for document in documents)
    assert right / len(documents) >= 0.97

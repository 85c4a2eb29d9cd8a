import gzip
import json
import pickle
import random
from collections import Counter

import pyarrow as pa
import pytest

import ccrawl_dask as cc
from ccrawl_dask.errors import UsageError
from ccrawl_dask.stages.quality import SIGNALS, judge, load_rules
from ccrawl_dask.stages.quality.words import ngram_characters

BASIC, FINEWEB = load_rules("basic"), load_rules("fineweb")
ARTICLE = (
    "The harbour gauge was read on eleven evenings, and the tide came later each time.\n\n"
    "A second gauge stood further up the river with a painted scale that had faded badly.\n\n"
    "Both records show how wind from the west can hold water in an estuary for several hours.\n\n"
    "Fishermen have known this for generations, although nobody thought of writing it down. Now we have."
)
FRENCH = (
    "Les élèves ont visité le musée près de la rivière, où un guide leur a raconté l'histoire du château. "
)
RUSSIAN = (
    "Вчера вечером жители посёлка собрались у реки, чтобы обсудить строительство нового моста через овраг. "
)
CHINESE = "昨天晚上，村里的居民聚集在河边，讨论修建新桥的计划。工程师说明了预算，并回答了大家关于工期的问题。"


def broken_rule(text, rules=BASIC, title="", language=""):
    detail = judge(rules, text, title, language)[1]
    return detail and detail.partition(":")[0]


def stuffed(words, separator):
    return separator.join(random.Random(1).choices(words.split(), k=300))


JUNK = {
    "max_soft_404_score": [
        "# Oops! That page can’t be found.\n\nIt looks like nothing was found at this location. Maybe try one "
        "of the links below or a search?\n\n- Ten autumn soups\n- Our trip to Ghent\n- Archives",
        "# Whoops\n\nThe page you requested was not found.\n\nIf a link led here, the link is outdated. Help is "
        "near! There are many ways to get back on track. Go back to the previous page. Follow these links.",
        "Die gesuchte Seite wurde leider nicht gefunden. Vielleicht wurde sie verschoben oder gelöscht. "
        "Bitte gehen Sie zurück zur Startseite.",
        "К сожалению, запрашиваемая страница не найдена. Возможно, она была удалена. Вернитесь на главную.",
        "抱歉，您访问的页面不存在。可能已被删除或暂时不可用。请检查网址是否正确，或返回首页。",
        "お探しのページは見つかりませんでした。移動もしくは削除された可能性があります。トップへお戻りください。",
    ],
    "max_bot_check_score": [
        "Verifying you are human. This may take a few seconds.\n\nshop.example needs to review the security "
        "of your connection before proceeding.\n\nRay ID: 8a1b2c",
        "Wir prüfen gerade, ob die Verbindung zur Website sicher ist. Bitte bestätigen Sie, dass Sie kein Bot "
        "sind, um fortzufahren. Dies kann einige Sekunden dauern.",
        "Veuillez confirmer que vous n'êtes pas un robot. Cette opération peut prendre quelques secondes.",
        "正在检查您的浏览器，请稍候。此过程是自动的，几秒钟后将跳转到所请求的内容。",
    ],
    "max_consent_wall_score": [
        "# We value your privacy\n\nWe and our partners use cookies to store and access information on a device. "
        "Data such as unique identifiers is processed for personalised ads and audience insights. You can "
        "change your preferences at any time.\n\nAccept all\n\nReject all",
        "Utilizamos cookies propias y de terceros para mejorar nuestros servicios. Puede aceptar o rechazar "
        "su uso en la configuración.",
        "เว็บไซต์นี้ใช้คุกกี้เพื่อมอบประสบการณ์ที่ดีที่สุดให้กับคุณ กรุณากดยอมรับเพื่อใช้งานต่อ",
    ],
    "max_mojibake_share": [
        FRENCH.encode().decode("latin-1"),
        RUSSIAN.encode().decode("cp1251", "replace"),
        RUSSIAN.encode("cp1251").decode("latin-1"),
        CHINESE.encode().decode("cp1252", "ignore"),
        CHINESE.encode().decode("gbk", "ignore"),
    ],
    "min_text_length": ["", "Coming soon", "敬请期待", "| a | b |\n| --- | --- |\n" + "| 12 | 34 |\n" * 99],
    "max_number_share": [
        " ".join(str(n * 7919) for n in range(300)),
        "# Lucky numbers for every single day\n\nHere are the winning numbers that our computer has drawn for "
        "this week and the coming weekend.\n\n| a | b |\n| --- | --- |\n" + "| 1204 | 3477 |\n" * 99,
    ],
    "max_repeated_share": [FRENCH * 5, CHINESE * 5, "วันนี้อากาศดีมากเราจึงไปเที่ยวทะเลกัน " * 30],
    "max_keyword_score": [
        stuffed("cheap shoes buy online best discount sale running free shipping boots deals", " "),
        ", ".join(f"cheap plumber {a}{b}ton" for a in "BCDFGHK" for b in ("ar", "el", "ing", "ux", "oll")),
        stuffed("便宜 机票 酒店 预订 特价 旅游 优惠 折扣 航班 攻略", ""),
    ],
}


@pytest.mark.parametrize(
    ("rule", "text"), [(r, t) for r in JUNK for t in JUNK[r]], ids=lambda value: value[:20]
)
def test_basic_removes_junk(rule, text):
    assert broken_rule(text) == rule


@pytest.mark.parametrize(
    "text",
    [
        ARTICLE,
        CHINESE,
        ARTICLE + "\n\nWe use cookies to improve this site.",
        "# What a 404 means\n\nA server answers 404 when a page does not exist. Browsers then show "
        '"Page not found". Good sites link to the home page from there.\n\n' + ARTICLE,
        "# How cookies work\n\nA cookie is a small value that a browser stores for a site. European law asks for "
        'consent before advertising cookies are set. Hence banners that say "We use cookies", and most people '
        "accept all of them without reading the privacy settings.",
        "# Access denied\n\nMySQL refused the root user after an upgrade to version 8 of the server.\n\n"
        + ARTICLE,
        "Example:\n\n```\n" + "total = total + weights[index] * 2\n" * 20 + "```",
        "Proof.\n\n" + "$$\\sum_{k=1}^n k^2 = \\frac{n(n+1)(2n+1)}{6}$$\n\n" * 5,
        ARTICLE + "\n\n| Year | mm |\n| --- | --- |\n" + "| 1990 | 812.5 |\n" * 300,
        ARTICLE + "".join(f"\n{year} {year * 37} {year * 91}" for year in range(1700, 2000)),
    ],
    ids=lambda text: text[:20],
)
def test_basic_keeps_content(text):
    assert broken_rule(text) is None


def test_the_reported_wall_is_removed(real_data):
    markdown = cc.html_to_markdown((real_data / "reported/wall.html").read_text())
    assert broken_rule(markdown) == "max_bot_check_score"


def test_basic_keeps_text_in_75_languages(real_data):
    with gzip.open(real_data / "language/web-documents.jsonl.gz") as lines:
        rows = [json.loads(line) for line in lines][::3]
    assert [row["lang"] for row in rows if broken_rule(row["text"], language=row["lang"])] == []


def test_markup_changes_no_prose_signal():
    markdown = ARTICLE.replace("gauge", "[**gauge**](https://x.example/#1)") + "\n\n```\n# 1\n# 1\n```"
    plain, marked = (judge(FINEWEB, text, "", "eng") for text in (ARTICLE, markdown))
    assert plain[1] is marked[1] is None
    assert {name for name in plain[0] if plain[0][name] != marked[0][name]} <= {"text_length", "prose_share"}
    assert set(plain[0]) == {field.name for field in SIGNALS}
    assert pa.Table.from_pylist([plain[0]], pa.schema(SIGNALS))["words"].to_pylist() == [len(ARTICLE.split())]


def test_rules_for_english_and_for_spaces_apply_only_there():
    text = FRENCH + RUSSIAN + "Puis nous sommes rentrés par un petit chemin qui longe les vignes, sans voir "
    text += "personne avant la nuit noire et froide. Il pleuvait. Tout dormait."
    assert broken_rule(text, FINEWEB, language="fra") is None
    assert broken_rule(text, FINEWEB, language="en") == "min_stop_words"
    assert broken_rule(CHINESE, FINEWEB, language="zho") is None


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (ARTICLE + " Lorem ipsum dolor sit amet.", "max_lorem_ipsum_lines"),
        (ARTICLE + " Dear {{ name }}, welcome.", "max_curly_bracket_lines"),
        (ARTICLE + " Write `{a: 1}` or $x^{2}$.\n\n```c\nint main(void) { return 0; }\n```", None),
        (ARTICLE.replace(".\n\n", ", "), "min_sentences"),
        (ARTICLE.replace("painted scale", "JavaScript scale"), "min_sentences"),
        (ARTICLE + "\n\nTides\n\nWind\n\nTides", None),
    ],
)
def test_fineweb_has_the_rules_of_c4_that_remove_documents(text, rule):
    assert broken_rule(text, FINEWEB, language="eng") == rule


def test_ngram_characters_equal_a_brute_force_count():
    for seed in range(60):
        tokens = random.Random(seed).choices(["a", "bb", "ccc"][: 2 + seed % 2], k=seed * 4)
        for n, characters in ngram_characters(tokens).items():
            ngrams = [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]
            expected, seen, start = 0, set(), 0
            if n <= 4:
                for ngram, count in Counter(ngrams).most_common(1):
                    expected = count * len(" ".join(ngram)) if count > 1 else 0
            while n > 4 and start < len(ngrams):
                ngram = ngrams[start]
                expected += len("".join(ngram)) if ngram in seen else 0
                start += n if ngram in seen else 1
                seen.add(ngram)
            assert characters == expected


def test_a_file_sets_thresholds_for_all_languages_or_one(tmp_path):
    path = tmp_path / "rules.yml"
    path.write_text("\ufeffbase: FineWeb\nMin-Words: 200\nlanguages:\n  no:\n    min_words: off\n")
    rules = pickle.loads(pickle.dumps(load_rules(path)))
    assert judge(rules, ARTICLE, "", "eng")[1] == f"min_words: {len(ARTICLE.split())} is below 200"
    assert broken_rule(ARTICLE, rules, language="nor") is None
    path.write_text(json.dumps(rules.settings()))
    assert load_rules(path) == rules


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("base: gopher", "line 1: base must be"),
        ("\nmin_word: 3", "line 2: unknown rule 'min_word'. Did you mean min_words"),
        ("min_words: many", "must be a number"),
        ("max_number_share: 60", "between 0 and 1"),
        ("min_words: 1\nmin_words: 2", "repeated from line 1"),
        ("languages:\n  klingonese: {}", "line 2: unknown language"),
        ("min_words: 9\nmax_words: 3", "is above max_words"),
        ("a: [", "line 1"),
    ],
)
def test_a_wrong_file_is_refused_with_its_place(tmp_path, content, message):
    (tmp_path / "rules.yml").write_text(content)
    with pytest.raises(UsageError, match=rf"rules\.yml.*{message}"):
        load_rules(tmp_path / "rules.yml")

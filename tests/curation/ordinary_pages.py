"""Ordinary pages that repeat themselves, are full of numbers, or speak of notices. `basic` must keep them."""


def lines(*rows):
    return "  \n".join(rows)


def table(header, rows):
    cells = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in cells)


def song(title, chorus, *verses):
    return f"# {title}\n\n" + "".join(f"{verse}\n\n{chorus}\n\n" for verse in verses) + chorus


def conjugation(title, persons, tenses, form):
    """`form` is table, lines or paragraph."""
    if form == "table":
        return f"# {title}\n\n" + table(
            ["", *tenses], zip(persons, *map(str.split, tenses.values()), strict=True)
        )
    join = lines if form == "lines" else lambda *rows: ", ".join(rows)
    blocks = (
        f"## {tense}\n\n"
        + join(*(f"{who} {verb.replace('+', ' ')}" for who, verb in zip(persons, verbs.split(), strict=True)))
        for tense, verbs in tenses.items()
    )
    return f"# {title}\n\n" + "\n\n".join(blocks)


TOWNS = [
    "Ashby",
    "Brill",
    "Corfe",
    "Dent",
    "Eyam",
    "Frome",
    "Goole",
    "Hythe",
    "Ilam",
    "Jarrow",
    "Kelso",
    "Looe",
]
CENSUS = [
    [town, *(10_000 + 7919 * n * year % 90_000 for year in range(1, 7))] for n, town in enumerate(TOWNS, 1)
]
TIMES = [
    [f"{hour:02}:{minute + 4 * stop:02}" for stop in range(5)] for hour in range(6, 22) for minute in (5, 35)
]
SAINTS = [
    "Mary",
    "Joseph",
    "Peter",
    "Paul",
    "Andrew",
    "John",
    "Thomas",
    "James",
    "Philip",
    "Luke",
    "Mark",
    "Agnes",
]
ENGLISH_PERSONS = ["I", "you", "he/she/it", "we", "you", "they"]
WALK = {
    "Present": "walk walk walks walk walk walk",
    "Past": "walked " * 6,
    "Future": "will+walk " * 6,
    "Perfect": "have+walked have+walked has+walked have+walked have+walked have+walked",
    "Past perfect": "had+walked " * 6,
    "Future perfect": "will+have+walked " * 6,
    "Conditional perfect continuous": "would+have+been+walking " * 6,
}
READ_IN_RUSSIAN = {
    "Настоящее время": "читаю читаешь читает читаем читаете читают",
    "Прошедшее время": "читал читал читал читали читали читали",
    "Будущее время": "буду+читать будешь+читать будет+читать будем+читать будете+читать будут+читать",
    "Сослагательное наклонение": "читал+бы читал+бы читал+бы читали+бы читали+бы читали+бы",
}
C_FUNCTION = """int merge(int *left, int left_size, int *right, int right_size, int *result) {
int i = 0; int j = 0; int count = 0;
while (i < left_size && j < right_size) {
if (left[i] <= right[j]) { result[count++] = left[i++]; } else { result[count++] = right[j++]; }
}
while (i < left_size) { result[count++] = left[i++]; }
while (j < right_size) { result[count++] = right[j++]; }
return count;
}"""

ORDINARY = {
    "song": song(
        "The Ferry",
        lines(
            "Row me over, row me over, row me over the bay,",
            "Row me over, row me over, before the end of day.",
            "Oh the water is wide and the water is grey,",
            "Row me over, row me over the bay.",
        ),
        lines("I left my coat in Dover town", "And my heart upon the quay"),
        lines("The gulls came up, the sun went down", "And no one waited for me"),
        lines("So here's a coin and here's a crown", "To carry me out to sea"),
    ),
    "song in one paragraph": "Hold on. The night is long and the road is cold. "
    + "Hold on, hold on, we are almost home. Hold on, hold on, you are not alone. " * 3
    + "My father's lamp is burning in the hall. I hear my sister singing by the wall. "
    + "Hold on, hold on, we are almost home. Hold on, hold on, you are not alone. " * 3,
    "counting song": "# Green bottles\n\n"
    + "\n\n".join(
        lines(
            *[f"{count} green jars standing on the shelf,"] * 2,
            "And if one green jar should tumble by itself,",
        )
        for count in ("Ten", "Nine", "Eight", "Seven", "Six", "Five", "Four", "Three", "Two")
    ),
    "Russian song": song(
        "Река",
        lines("Ой, река, река, унеси меня,", "Ой, река, река, до заката дня,", "Унеси меня, унеси меня."),
        lines("Над водой туман стелется,", "У моста стоит мельница."),
        lines("Я письмо писал целый год,", "Да никто его не прочтёт."),
        lines("Догорит костёр на лугу,", "Я тебя забыть не смогу."),
    ),
    "Chinese song": song(
        "回家",
        lines("回家吧，回家吧，月亮挂在山崖", "回家吧，回家吧，妈妈煮好了茶", "回家吧，回家吧"),
        lines("走过多少陌生的街", "看过几场北方的雪"),
        lines("行李越来越轻", "脚步却停不下来"),
    ),
    "Hindi hymn": song(
        "भजन",
        lines("जय जय राम, जय सिया राम", "जय जय राम, जय सिया राम", "बोलो राम, बोलो राम"),
        "सुबह सवेरे नाम तुम्हारा",
        "नदी किनारे दीप जलाऊँ",
        "मन की नैया पार लगाओ",
    ),
    "litany": "# Litany\n\n"
    + lines(*["Lord, have mercy on us."] * 3, *(f"Saint {name}, pray for us." for name in SAINTS)),
    "psalm with a response": "\n\n".join(
        f"{verse}.\n\nFor his kindness lasts for ever and ever."
        for verse in ("Give thanks", "He made the sky", "He spread the land", "He lit the sun", "He feeds us")
    ),
    "Arabic litany": lines(
        *(
            f"يا {name} ارحمنا واغفر لنا ذنوبنا"
            for name in ("رحمن", "رحيم", "كريم", "غفور", "ودود", "لطيف", "حليم")
        )
    ),
    "C function": C_FUNCTION,
    "C function with short names": "This sorts an array:\n\nvoid sort(int a[], int n) { int i, j, t; for (i = 0; "
    "i < n - 1; i++) { for (j = 0; j < n - i - 1; j++) { if (a[j] > a[j + 1]) { t = a[j]; a[j] = a[j + 1]; "
    "a[j + 1] = t; } } } }",
    "C function on one line": "Here is mine: " + C_FUNCTION.replace("\n", " "),
    "style sheet": "Add this to your theme:\n\n"
    + lines(*(f".menu .item-{n} {{ margin-left: {n}px; border-color: white; }}" for n in range(12))),
    "SQL": " ".join(f"INSERT INTO towns (name, people) VALUES ('{row[0]}', {row[1]});" for row in CENSUS),
    **{
        f"conjugation of {verb} as {form}": conjugation(verb, persons, tenses, form)
        for verb, persons, tenses in [
            ("to walk", ENGLISH_PERSONS, WALK),
            ("читать", ["я", "ты", "он", "мы", "вы", "они"], READ_IN_RUSSIAN),
        ]
        for form in ("table", "lines", "paragraph")
    },
    "census": "The table gives the population at each census.\n\n"
    + table(["Town", *range(1961, 2021, 10)], CENSUS),
    "census in Japanese": "各年の国勢調査による人口を示す。\n\n"
    + table(["年", "男", "女"], [[1920 + 5 * n, *row[1:3]] for n, row in enumerate(CENSUS)]),
    "census under a heading": "# Population by year\n\n"
    + table(["Year", "Men", "Women"], [[1900 + 10 * n, *row[1:3]] for n, row in enumerate(CENSUS)]),
    "timetable": "# Bus 12, Monday to Friday\n\n" + table(TOWNS[:5], TIMES),
    "timetable in lines": "# Bus 12 from the station\n\n" + lines(*(" ".join(row) for row in TIMES)),
    "times table": "# The seven times table\n\n" + lines(*(f"7 times {n} is {7 * n}" for n in range(1, 21))),
    "conversions": "# Miles to kilometres\n\n"
    + lines(*(f"{n} miles = {n * 1.609:.2f} kilometres" for n in range(2, 30))),
    "scores": "# League results\n\n"
    + lines(
        *(f"{a} United {len(a) % 4}-{len(b) % 3} {b} Town" for a in TOWNS[:5] for b in TOWNS[:5] if a != b)
    ),
    "play by play": " ".join(
        f"{a} singled to left field; {b} advanced to second. {b} advanced to third on a wild pitch."
        for a, b in zip(SAINTS, TOWNS, strict=True)
    ),
    "chess game": "Club final, 1998.\n\n1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 4. Ba4 Nf6 5. O-O Be7 6. Re1 b5 7. Bb3 d6 "
    "8. c3 O-O 9. h3 Nb8 10. d4 Nbd7 11. c4 c6 12. cxb5 axb5 13. Nc3 Bb7 14. Bg5 b4 15. Nb1 h6 16. Bh4 c5 1-0",
    "chords": "# Evening waltz\n\n"
    + lines(*["Am F C G", "Am F G G"] * 6, "Play it slowly, with a capo on the second fret."),
    "knitting": "# Ribbed scarf\n\n"
    + lines(
        *(f"Row {n}: knit {n % 3 + 1}, purl 2, knit 2, repeat to the end of the row." for n in range(1, 15))
    ),
    "recipe": "# Spice mix\n\n"
    + "\n".join(
        f"- 1 teaspoon ground {spice}"
        for spice in ("cumin", "ginger", "mace", "cloves", "pepper", "fennel", "nutmeg", "anise", "chilli")
    ),
    "opening hours": "# Opening hours\n\n"
    + lines(*(f"{day}day: 09:00-12:30 and 14:00-18:00" for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri"))),
    "glossary": "\n\n".join(
        f"**{name} sail**: the sail that is set on the {name.lower()} mast."
        for name in ("Fore", "Main", "Mizzen", "Jigger", "Top", "Royal", "Spanker", "Driver")
    ),
    "changelog": "# Changes\n\n"
    + "\n\n".join(
        f"## 2.{n}.0 (2023-{n:02}-11)\n\n- Updated translations.\n- Bug fixes and performance improvements."
        for n in range(12, 0, -1)
    ),
    "log": "My server prints this and then stops:\n\n"
    + lines(
        *(f"2024-03-05 10:14:{n:02} WARN pool: connection {4100 + n} timed out, retrying" for n in range(25))
    ),
    "FAQ": "\n\n".join(
        f"### Do you deliver to {town}?\n\nYes, we deliver to {town} on every working day."
        for town in TOWNS[:6]
    ),
    "roll call": "# Vote on the bridge\n\n"
    + lines(*(f"Councillor {name} voted in favour." for name in SAINTS)),
    "product sheet": "# Oak desk\n\n"
    + "\n".join(
        f"- {part} {size}: {len(part + size) * 7} cm"
        for part in ("Drawer", "Shelf", "Frame", "Package")
        for size in ("width", "height", "depth")
    ),
    "short notice": "The library is closed on Monday 6 May for the bank holiday. It opens again on Tuesday at nine.",
    "short entry": "Brill is a village in the south of England, with an area of 12 km² and 1,141 inhabitants.",
    "haiku": "# Winter\n\n"
    + lines("First snow on the gate", "the postman's footprints turn back", "before the last house"),
    "Chinese quatrain": "# 山居\n\n" + lines("晨起山云白，", "晚来溪水清。", "柴门无客至，", "独坐听松声。"),
    "404 explained": "# 404 Not Found\n\nThe HTTP 404 status code means that the server cannot find the requested "
    "resource. Links that lead to a 404 page are often called broken or dead links.",
    "404 explained to the reader": "# What is a 404 error?\n\nYou get a 404 error when the page you requested does "
    "not exist. Check the address, or go back to the home page. If you own the site, add a redirect.",
    "404 in a glossary": "# Error 404\n\nA 404 error is what a web server sends when a page is not found. The page "
    "may have been removed, or the link may be wrong.",
    "404 explained in German": "# Fehler 404\n\nDer Statuscode 404 bedeutet, dass die angeforderte Seite nicht "
    "gefunden wurde. Häufige Ursachen sind veraltete Links und Tippfehler.",
    "404 explained in Russian": "# Ошибка 404\n\nКод 404 означает, что запрашиваемая страница не найдена на сервере. "
    "Обычно так бывает, когда ссылка устарела.",
    "404 explained in Chinese": "# 404错误\n\n404是一种HTTP状态码，表示服务器找不到请求的页面。常因链接失效。",
    "403 explained": "# 403 Forbidden\n\nThe status code 403 indicates that the server understood the request but "
    "refuses it. Unlike with 401, logging in makes no difference.",
    "question about a 404": "# Page not found after moving my blog\n\nSince I moved to a new host, every post gives a "
    "404 error. The home page works. I have tried saving the permalinks again. Any ideas?",
    "help desk": "We have collected the questions that we hear most. If you can't find the answer you are looking "
    "for, call us. We are here to help.",
    "captchas explained": "# CAPTCHA\n\nA captcha is a test that asks you to prove that you are human. Sites use it "
    "to keep robots from filling in forms.",
    "how to enable JavaScript": "# How to enable JavaScript\n\nOpen the settings of your browser. Choose Privacy, then "
    "Site settings. Turn on JavaScript and reload the page.",
    "cookies explained": "# What are cookies?\n\nCookies are small files that a site stores on your device. Most "
    "banners let you accept all cookies or reject them, and the law requires your consent for advertising.",
    "cookie policy": "# Cookie policy\n\nThis website uses cookies to remember your settings and to measure visits. "
    "You can reject them in your browser's privacy settings at any time.",
    "privacy notice": "# Datenschutzerklärung\n\nWir verwenden Cookies nur mit Ihrer Einwilligung. Sie können Ihre "
    "Zustimmung jederzeit in den Einstellungen widerrufen.",
    "cookie recipe": "# Cookie crust\n\nWe use cookies instead of crackers for this crust. Crush twenty cookies, stir "
    "in the melted butter, and press the cookie crumbs into a tin.",
    "poem about a robot": "# Tin heart\n\n"
    + lines(
        "You are not a robot, my mother said,",
        "though you rust in the rain and forget to be fed;",
        "you are human, she said, and she wound up my key,",
        "and went off to the kitchen to see about tea.",
    ),
}
ORDINARY["conjugation of a German verb"] = conjugation(
    "arbeiten",
    ["ich", "du", "er", "wir", "ihr", "sie"],
    {
        f"{tense} {number}": " ".join(f"{helper}+{rest}" for helper in helpers.split())
        for tense, helpers, rests in [
            ("Perfekt", "habe hast hat haben habt haben", ["gearbeitet"]),
            ("Plusquamperfekt", "hatte hattest hatte hatten hattet hatten", ["gearbeitet"]),
            ("Futur", "werde wirst wird werden werdet werden", ["arbeiten", "gearbeitet+haben"]),
            ("Konjunktiv", "würde würdest würde würden würdet würden", ["arbeiten", "gearbeitet+haben"]),
        ]
        for number, rest in zip(("I", "II"), rests, strict=False)
    },
    "lines",
)
ORDINARY["fixtures"] = lines(
    *(f"{a} v {b} {len(a) % 4}-{len(b) % 3}" for a in TOWNS[:5] for b in TOWNS[:5] if a != b)
)
ORDINARY["song without punctuation"] = " ".join(ORDINARY["song"].replace(",", "").replace(".", "").split())
ORDINARY |= {
    "Latin": "Agricola in agro cum filiis suis laborat, sed pluvia non venit et terra sicca est. Itaque ad flumen "
    "eunt, ut aquam portent. Nam sine aqua neque frumentum neque vitis vivere potest.",
    "lorem ipsum explained": "# Filler text\n\nDesigners fill a layout with scrambled Latin before the real copy "
    "arrives. It usually begins: Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor.",
    "news of a domain": "# Brewery sells its name\n\nThe old brewery's domain is for sale, its receivers said on "
    "Monday. Two bidders have come forward so far.",
    "question about nginx": "# Site shows the wrong page\n\nAfter the upgrade I get Welcome to nginx! If you see "
    "this page, the nginx web server is successfully installed. My own files are in /srv. What did I miss?",
    "building site": "# New school\n\nThe school on this site is under construction and will open in May. It will "
    "have twelve classrooms and a hall.",
    "house for sale": "# Mill Cottage\n\nThis cottage is for sale at an asking price of £240,000. Please contact the "
    "owner to make an offer.",
}

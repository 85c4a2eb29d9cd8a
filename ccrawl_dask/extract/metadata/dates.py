"""Find a date in text, as it is written in the common languages of the web."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date

from ccrawl_dask.extract.language import known_code

# One line per month. Unambiguous abbreviations of three letters or more are derived from these.
_MONTH_NAMES = """
    january januar jänner janvier enero janeiro gennaio januari stycznia styczeń ledna január ianuarie ocak tammikuuta
        gener января январь січня януари ιανουαρίου يناير ژانویه ינואר जनवरी มกราคม ม.ค
    february februar février fevrier febrero fevereiro febbraio februari lutego luty února február februarie şubat
        helmikuuta febrer февраля февраль лютого февруари φεβρουαρίου فبراير فوریه פברואר फरवरी กุมภาพันธ์ ก.พ
    march märz maerz mrz mars marzo março maart mrt marts maret marca marzec března március martie mart maaliskuuta
        març марта березня μαρτίου مارس מרץ मार्च มีนาคม มี.ค
    april avril abril aprile kwietnia kwiecień dubna április aprilie nisan huhtikuuta
        апреля апрель квітня април απριλίου أبريل ابريل آوریل אפריל अप्रैल เมษายน เม.ย
    may mai mayo maio maggio mei maja května május mayıs toukokuuta maig
        мая май травня μαΐου μαίου مايو מאי मई พฤษภาคม พ.ค
    june juni juin junio junho giugno czerwca czerwiec června június iunie haziran kesäkuuta juny
        июня июнь червня юни ιουνίου يونيو ژوئن יוני जून มิถุนายน มิ.ย
    july juli juillet julio julho luglio lipca lipiec července július iulie temmuz heinäkuuta juliol
        июля июль липня юли ιουλίου يوليو ژوئیه יולי जुलाई กรกฎาคม ก.ค
    august août aout agosto augustus augusti agustus sierpnia sierpień srpna augusztus ağustos elokuuta
        августа серпня αυγούστου أغسطس אוגוסט अगस्त สิงหาคม ส.ค
    september septembre septiembre setiembre setembro settembre września wrzesień září szeptember septembrie eylül
        syyskuuta setembre сентября сентябрь вересня септември σεπτεμβρίου سبتمبر سپتامبر ספטמבר सितंबर กันยายน ก.ย
    october oktober octobre octubre outubro ottobre października październik října október octombrie ekim lokakuuta
        октября октябрь жовтня октомври οκτωβρίου أكتوبر اکتبر אוקטובר अक्टूबर ตุลาคม ต.ค
    november novembre noviembre novembro listopada listopadu noiembrie kasım marraskuuta
        ноября ноябрь листопада ноември νοεμβρίου نوفمبر نوامبر נובמבר नवंबर พฤศจิกายน พ.ย
    december dezember décembre decembre diciembre dezembro dicembre desember grudnia grudzień prosince decembrie
        aralık joulukuuta desembre декабря декабрь грудня декември δεκεμβρίου ديسمبر دسامبر דצמבר दिसंबर ธันวาคม ธ.ค
"""
_WORD = r"(?:[^\W\d_]|[\u0900-\u0963]){2,12}"  # the vowel signs of Hindi are not letters to `re`
_YEAR = r"(?:19|20)\d\d"
# Thailand counts years from 543 BCE.
_ANY_YEAR = rf"(?:{_YEAR}|25[3-9]\d)"
_BUDDHIST_ERA = 543
_THAI_DIGITS = str.maketrans("๐๑๒๓๔๕๖๗๘๙", "0123456789")
# The year before the first of each era of Japan and Taiwan.
_ERAS = {"令和": 2018, "平成": 1988, "民國": 1911}
_ORDINAL = r"(?:st|nd|rd|th|er|º|°|\.)?"
_FORMS = [
    # 2024-03-05, 2024/3/5, 2024年3月5日, 2024. március 5.
    rf"(?P<y>{_ANY_YEAR}) ?[-/.年년] ?(?P<m>\d\d?|{_WORD}) ?[-/.月월 ] ?(?P<d>\d\d?)",
    # 5.3.2024, 05/03/2024; which number is the month is decided later
    rf"(?P<d>\d\d?) ?(?P<separator>[-/.]) ?(?P<m>\d\d?) ?(?P=separator) ?(?P<y>{_ANY_YEAR})",
    # 05.03.24
    r"(?<![\w.])(?P<d>\d\d?)(?P<separator>\.)(?P<m>\d\d)\.(?P<y>[0-3]\d)(?!\.\d)",
    # 5 March 2024, 5. März 2024, 5 de marzo de 2024, 05-Mar-2024
    rf"(?P<d>\d\d?){_ORDINAL}[ /-]?(?:de |of |d['’]|ב)?(?P<m>{_WORD})\.?[,،]?[ /-](?:del? )?(?P<y>{_YEAR})",
    # 5 tháng 3 năm 2024
    rf"(?P<d>\d\d?) tháng (?P<m>\d\d?),? (?:năm )?(?P<y>{_YEAR})",
    # 5 มีนาคม พ.ศ. 2567, 5 มี.ค. 67
    rf"(?P<d>\d\d?) ?(?:เดือน ?)?(?P<m>[ก-๎]{{6,10}}|[ก-๎]{{1,2}}\.[ก-ฮ])\.? ?(?:[พค]\.ศ\. ?)?"
    rf"(?P<y>{_ANY_YEAR}|[4-9]\d)",
    rf"(?P<m>[ก-๎]{{6,10}}) (?P<d>\d\d?), (?P<y>{_ANY_YEAR})",
    # 令和6年3月5日
    rf"(?P<era>{'|'.join(_ERAS)}) ?(?P<y>\d{{1,3}}|元) ?年 ?(?P<m>\d\d?) ?月 ?(?P<d>\d\d?)",
    # March 5th, 2024; Mar 05 10:00:00 UTC 2024
    rf"(?<!\w)(?P<m>{_WORD})\.? (?P<d>\d\d?){_ORDINAL}(?: ?, ?| )(?:\d\d:\d\d:\d\d (?:\S+ )?)?(?P<y>{_YEAR})",
]
_PATTERNS = [re.compile(rf"(?<!\d){form}(?!\d)", re.I) for form in _FORMS]
_HAS_YEAR = re.compile(rf"{_ANY_YEAR}|\d\.\d\d\.\d\d|[ก-๎]\.? ?\d\d|[年๐-๙]")
_MACHINE_DATE = re.compile(rf"(?:D:)?({_YEAR})-?([01]\d)-?([0-3]\d)(?:\d{{4}}|\d{{6}})?(?!\d)")
_URL_DATE = re.compile(
    rf"[/_=-](?:({_YEAR})[/_-](\d\d?|[a-z]{{3}})[/_-](\d\d?)|({_YEAR})[/-]?(\d\d)/?(\d\d))(?=[/_.&-]|$)"
)
# Croatian shares these names with Polish, Czech and Ukrainian, where they mean other months.
_CROATIAN_MONTHS = "sij velj ožu tra svi lip srp kol ruj lis stu pro".split()  # noqa: SIM905
_DAY_FIRST_ENGLISH = ("en-gb", "en-au", "en-nz", "en-ie", "en-in", "en-za")
_YEAR_FIRST = ("zho", "jpn", "kor", "hun")
_THREE_NUMBERS = re.compile(r"(\d+)\.(\d+)\.(\d+)")
_VERSION_LABEL = re.compile(
    r"(?:\b(?:v|ver|vers[ií][oó]ne?|(?<!press )(?<!news )release|build|firmware|section|версия)|版本|バージョン)"
    r"[.:： ]{0,2}$",
    re.I,
)
_WORD_BEFORE = re.compile(r"([^\W\d_]+)[+#]*[:(\[ =/_-]{1,2}$")
_DATE_LABEL = re.compile(
    r"on|am|vom|den|le|el|il|op|em|от|dat[aeou]m?|fecha|дата|release|mo|di|mi|do|fr|sa|so|\w+(?:day|ta?g|dag|woch)"
    r"|(?:publi|pubbli|post|veröffentl|erstellt|erschien|опубл)\w*|[\u3000-\ud7a3]+",
    re.I,
)
# What software writes when it has no date.
_PLACEHOLDERS = ("1900-01-01", "1969-12-31", "1970-01-01")


def _months() -> dict[str, int]:
    """Month numbers by lower-cased name or abbreviation."""
    lines = re.split(r"\n {4}(?! )", _MONTH_NAMES)[1:]
    names = {name: number for number, line in enumerate(lines, 1) for name in line.split()}
    shortened: dict[str, set[int]] = {}
    for name, number in names.items():
        for length in (3, 4, 5):
            shortened.setdefault(name[:length], set()).add(number)
    unambiguous = {short: min(numbers) for short, numbers in shortened.items() if len(numbers) == 1}
    return {**unambiguous, "mar": 3, **names}


_MONTHS = _months()


def parse_date(value: str, language: str = "") -> str:
    """The date in a field that should hold one, as YYYY-MM-DD, or an empty string. Time zones are not converted.

    >>> parse_date("2024-03-05T23:30:00-08:00"), parse_date("5 de marzo de 2024"), parse_date("05/03/2024")
    ('2024-03-05', '2024-03-05', '')
    """
    if match := _MACHINE_DATE.match(value):
        return _checked(*match.groups())
    return next((found for found, _, _ in find_dates(" ".join(value[:200].split()), language)), "")


def find_dates(text: str, language: str = "") -> Iterator[tuple[str, int, int]]:
    """Yield each date in a short text with single spaces, as (YYYY-MM-DD, start, end).

    A date such as 05.03.2024 can be read in two ways, and is left out unless `language`, a page's `lang` in
    lower case, puts the day first.
    """
    if not may_have_date(text):
        return
    text = text.translate(_THAI_DIGITS)
    matches = [match for pattern in _PATTERNS for match in pattern.finditer(text)]
    end = 0
    for match in sorted(matches, key=re.Match.start):
        if match.start() >= end and (found := _date_of(match, language)):
            end = match.end()
            yield found, match.start(), end


def may_have_date(text: str) -> bool:
    """A quick test that most lines fail."""
    return _HAS_YEAR.search(text) is not None


def date_in_url(url: str) -> str:
    """The date in a URL's path, such as /2024/03/05/, or an empty string."""
    path = url.partition("?")[0].partition("//")[2]
    for match in _URL_DATE.finditer(path):
        year, month, day = filter(None, match.groups())
        # In /2024/03/10-ways-to-save, the last number belongs to the title.
        is_in_title = match[0].count("/") > 1 and path.startswith("-", match.end())
        if year >= "1995" and not is_in_title and (found := _checked(year, month, day)):
            return found
    return ""


def is_version(text: str, start: int, end: int, language: str) -> bool:
    """Whether a date that `find_dates` found may as well be a version, as in Python 3.10.12 or PyCharm 2024.1.2."""
    if not (numbers := _THREE_NUMBERS.fullmatch(text, start, end)):
        return False
    before = text[max(0, start - 30) : start]
    if _VERSION_LABEL.search(before) or re.match(r"\.\d|-?(?:rc|alpha|beta)", text[end:]):
        return True
    first, _, last = numbers.groups()
    if len(last) == 4 or first.startswith("0"):
        return False
    word = _WORD_BEFORE.search(before)
    if len(first) == 4 and len(numbers[0]) == 10:
        # Where dates are written so, any word may stand before one. Elsewhere a name makes it a version.
        is_usual = known_code(language) in _YEAR_FIRST or ".0" in numbers[0]
        return not is_usual and word is not None and not _DATE_LABEL.fullmatch(word[1])
    if word:
        return not _DATE_LABEL.fullmatch(word[1])
    is_padded = len(numbers[0]) == 8 and len(first) == 2
    return not is_padded and ".0" not in numbers[0] and known_code(language) not in _YEAR_FIRST


def _date_of(match: re.Match[str], language: str) -> str:
    year, month, day = match["y"], match["m"], match["d"]
    has_thai_month = "ก" <= month[0] <= "๎"
    if era := match.groupdict().get("era"):
        year = str(_ERAS[era] + int(year.replace("元", "1")))
    elif int(year) > 2500 or (has_thai_month and len(year) == 2):
        if not has_thai_month and known_code(language) != "tha":
            return ""
        year = str(2500 + int(year[-2:]) - _BUDDHIST_ERA)
    if len(year) == 2 and known_code(language) in _YEAR_FIRST:
        year, day = day, year
    elif match.groupdict().get("separator"):
        if int(month) > 12 and len(year) == 4:
            month, day = day, month
        elif int(month) != int(day) <= 12 and not _is_day_first(match, language):
            return ""
    elif known_code(language) == "hrv":
        numbers = (n for n, name in enumerate(_CROATIAN_MONTHS, 1) if month.lower().startswith(name))
        month = str(next(numbers, month))
    return _checked(year if len(year) == 4 else f"20{year:0>2}", month, day)


def _is_day_first(match: re.Match[str], language: str) -> bool:
    """Whether 05/03 or 05.03 is sure to be 5 March."""
    if language in _DAY_FIRST_ENGLISH:
        return True
    if not (code := known_code(language)):
        return match["separator"] == "."
    return code not in ("eng", "tgl", *_YEAR_FIRST) and not language.endswith("-us")


def _checked(year: str, month: str, day: str) -> str:
    number = int(month) if month.isdecimal() else _MONTHS.get(month.lower(), 0)
    try:
        found = date(int(year), number, int(day)).isoformat()
    except ValueError:
        return ""
    return "" if found in _PLACEHOLDERS else found

"""The pages of the sample's crawls: articles with navigation and footers, redirects, errors and duplicates."""

from __future__ import annotations

import random
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib.resources import files
from urllib.parse import urlsplit

from ccrawl_dask.sample.records import Page, parse_timestamp

_STARTS = {
    "CC-MAIN-2026-30": "20260710061500",
    "CC-MAIN-2025-33": "20250802220907",
    "CC-MAIN-2024-10": "20240220211055",
    "CC-MAIN-2017-34": "20170816125013",
}
CRAWLS = tuple(_STARTS)
LOST_URL = "https://news.example/thoi-su/bai-that-lac"
# An article when the crawl of 2024 began, and a 404 from later in that crawl on.
REMOVED_URL = "https://news.example/thoi-su/bai-da-go"
# The lines of `urls.txt`.
LISTED_URLS = (
    # Found, the last two under another spelling.
    "https://news.example/thoi-su/mua-nuoc-noi",
    "https://news.example/kinh-te/gia-gao",
    "https://en.news.example/science/mangroves",
    "https://amthuc.news.example/cong-thuc/phở-bò",
    "http://WWW.example.com/blog/ranges/#top",
    # Absent.
    "https://news.example/chua-tung-co",
    "https://nowhere.example/",
    # Invalid.
    "not a url",
    "http://",
)

_HOME = "https://news.example/"
_DURATION = timedelta(days=12)

# Links of the navigation bar, then the footer.
_BOILERPLATE = {
    "vie": ("Trang chủ", "Liên hệ", "Đăng nhập", "Bản quyền thuộc về tòa soạn."),
    "eng": ("Home", "Contact", "Sign in", "All rights reserved."),
    "deu": ("Startseite", "Kontakt", "Anmelden", "Alle Rechte vorbehalten."),
    "fra": ("Accueil", "Contact", "Connexion", "Tous droits réservés."),
    "spa": ("Inicio", "Contacto", "Entrar", "Todos los derechos reservados."),
    "rus": ("Главная", "Контакты", "Войти", "Все права защищены."),
    "zho": ("首页", "联系我们", "登录", "版权所有。"),
    "jpn": ("ホーム", "お問い合わせ", "ログイン", "無断転載を禁じます。"),
}


@dataclass(frozen=True)
class _Article:
    url: str
    language: str
    title: str
    body: str
    since: int = 2017
    update: str = ""
    encoding: str = "UTF-8"
    declared: str = "header"


def sample_pages() -> dict[str, list[Page]]:
    """The pages of each crawl."""
    text = files(__package__).joinpath("articles.toml").read_text(encoding="utf-8")
    articles = [_Article(**entry) for entry in tomllib.loads(text)["article"]]
    return {
        crawl: [*_scheduled(crawl, list(_crawled(crawl, articles))), *_before_removal(crawl)]
        for crawl in CRAWLS
    }


def _scheduled(crawl: str, pages: list[Page]) -> list[Page]:
    random.Random(crawl).shuffle(pages)
    start, step = parse_timestamp(_STARTS[crawl]), _DURATION / len(pages)
    return [replace(page, timestamp=f"{start + step * n:%Y%m%d%H%M%S}") for n, page in enumerate(pages)]


def _before_removal(crawl: str) -> list[Page]:
    return [replace(_page(_REMOVED), timestamp=_STARTS[crawl])] if crawl == "CC-MAIN-2024-10" else []


def _crawled(crawl: str, articles: Sequence[_Article]) -> Iterator[Page]:
    newest = crawl == CRAWLS[0]
    present = [article for article in articles if article.since <= int(crawl[8:12])]
    pages = [_page(article, updated=newest) for article in present]
    yield from pages

    # One payload under other URLs: with the same urlkey, and with another.
    yield replace(pages[0], url=pages[0].url.replace("https://", "https://www."))
    yield replace(pages[0], url=pages[0].url.replace("https://", "https://m."))
    yield replace(pages[1], url=pages[1].url + "?utm_source=rss")
    for page in pages[::3]:
        yield _moved(page.url.replace("https://", "http://"), page.url)

    # The front page is fetched so often that its urlkey spans blocks.
    front = _page(_front_page(present))
    for _ in range(3):
        yield front
        yield replace(front, url="https://www.news.example/")
        yield _moved("http://news.example", _HOME)
        yield _moved("http://www.news.example/", _HOME)

    for host in sorted({urlsplit(page.url).netloc for page in pages}):
        yield Page(
            f"https://{host}/robots.txt", b"User-agent: *\nDisallow: /login\n", content_type="text/plain"
        )
    yield _moved("http://news.example/robots.txt", f"{_HOME}robots.txt")
    yield Page(REMOVED_URL, b"<html><body><h1>Not Found</h1></body></html>", status=404)
    yield Page("https://example.com/blog/draft", b"<html><body><h1>Not Found</h1></body></html>", status=404)
    yield Page(f"{_HOME}tim-kiem?q=mua", b"<html><body><h1>Try again later</h1></body></html>", status=503)
    yield Page(f"{_HOME}tai-lieu/bao-cao.pdf", _PDF, content_type="application/pdf")
    yield _moved("https://example.com/blog/", "https://example.com/blog/ranges")
    if crawl != CRAWLS[-1]:
        image = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + random.Random(0).randbytes(600)
        yield Page(f"{_HOME}anh/bieu-trung", image, detected="image/png")
    if crawl == CRAWLS[1]:
        yield Page(pages[0].url, status=304)
    if newest:
        yield replace(_page(_LOST), lost=True)


def _page(article: _Article, updated: bool = False) -> Page:
    home, contact, sign_in, rights = _BOILERPLATE[article.language]
    meta = f'<meta charset="{article.encoding}">' if article.declared == "meta" else ""
    update = f"\n<p>{article.update}</p>" if updated and article.update else ""
    html = f"""<!DOCTYPE html>
<html><head>{meta}<title>{article.title}</title>
<style>body {{ max-width: 40em; margin: auto }}</style><script>window.visits = 1;</script></head>
<body>
<header><nav><ul class="menu"><li><a href="/">{home}</a></li><li><a href="/contact">{contact}</a></li>
<li><a href="/login">{sign_in}</a></li></ul></nav></header>
<main><article><h1>{article.title}</h1>
{article.body}{update}
</article></main>
<footer><p>{rights} <a href="/contact">{contact}</a></p></footer>
</body></html>
"""
    return Page(
        article.url,
        html.encode(article.encoding),
        content_type=f"text/html; charset={article.encoding}"
        if article.declared == "header"
        else "text/html",
        # Code and loan words give the index a second language.
        languages="vie,eng" if article.language == "vie" and "<pre>" in html else article.language,
        encoding=article.encoding,
    )


def _front_page(articles: Sequence[_Article]) -> _Article:
    links = "".join(
        f'<li><a href="{article.url.replace("&", "&amp;")}">{article.title}</a></li>'
        for article in articles
        if article.language == "vie"
    )
    lead = (
        "Mỗi ngày chúng tôi chọn những câu chuyện đáng đọc nhất về đời sống, kinh tế, ẩm thực và thể thao "
        f"từ khắp các vùng miền. Mời bạn bắt đầu với danh sách chọn từ {len(articles)} bài viết mới."
    )
    return _Article(_HOME, "vie", "Tin tức trong ngày", f"<p>{lead}</p>\n<ul>{links}</ul>")


def _moved(url: str, target: str) -> Page:
    body = b"<html><body><h1>Moved Permanently</h1></body></html>"
    return Page(url, body, status=301, redirect=target)


_LOST = _Article(LOST_URL, "vie", "Bài viết thất lạc", "<p>Tệp chứa bài viết này không còn tồn tại.</p>")
_REMOVED = _Article(
    REMOVED_URL,
    "vie",
    "Chợ hoa ven sông đổi giờ mở cửa",
    "<p>Từ tuần sau, chợ hoa ven sông sẽ mở cửa sớm hơn một giờ để các nhà vườn kịp đưa hàng về trước khi trời "
    "nắng. Ban quản lý cho biết bãi giữ xe phía bến đò vẫn hoạt động như thường lệ, và người đi chợ nên mang "
    "theo giỏ của mình.</p>",
)
_PDF = b"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 595 842]>> endobj
trailer <</Root 1 0 R>>
%%EOF
"""

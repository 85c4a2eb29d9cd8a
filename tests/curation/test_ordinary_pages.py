"""`basic` leaves ordinary pages alone, and still removes the junk that resembles them."""

import random

import pytest

from ccrawl_dask.stages.quality import judge, load_rules
from tests.curation.ordinary_pages import ORDINARY, TOWNS

BASIC = load_rules("basic")
KEYWORDS = ["cheap", "flights", "tickets", "airline", "deals", "booking", "discount", "travel", "best", "buy"]


def broken_rule(markdown):
    title = markdown.partition("\n")[0][2:] if markdown.startswith("# ") else ""
    detail = judge(BASIC, markdown, title, "")[1]
    return detail and detail.partition(":")[0]


def phrases(length, count, words=KEYWORDS, space=" "):
    dice = random.Random(length)
    return [space.join(dice.sample(words, length)) for _ in range(count)]


JUNK = {
    "max_keyword_score": [
        ". ".join(map(str.capitalize, phrases(8, 30))),
        "\n".join(f"- {phrase}" for phrase in phrases(3, 60)),
        "# Flights\n\n" + "\n\n".join(", ".join(phrases(length, 9)) for length in (2, 3, 4)),
        "。".join(phrases(4, 40, ["便宜", "机票", "酒店", "预订", "特价", "旅游", "优惠", "折扣"], "")),
        " ".join(
            f"Cheap flights to {town}. Buy cheap flights {town}, best cheap {town} flights."
            for town in TOWNS[:4]
        )
        + " Flights cheap online. Online cheap flights deals. Deals flights online cheap. Cheap online deals.",
    ],
    "max_repeated_share": [
        "# Offer\n\n" + "Click here to claim your free prize before midnight!\n\n" * 12,
        "Our shop is the best. Come and see it today. You will love the prices. " * 8,
    ],
    "max_number_share": [
        "# Telephone numbers that start with 555\n\n" + "\n".join(f"555-01{n:02}" for n in range(99)),
        "# Numbers\n\n" + "\n".join(" ".join(str(n * k * 7919) for k in range(1, 8)) for n in range(1, 40)),
    ],
    "max_soft_404_score": [
        "# 404 Not Found\n\nThe requested URL /shop/a.html was not found on this server. Additionally, a 404 Not "
        "Found error was encountered while trying to use an ErrorDocument to handle the request.",
        "# Page not found\n\nSorry, we can't find the page you are looking for. It may have been moved or "
        "deleted. Please check the address or return to our home page.",
    ],
    "max_bot_check_score": [
        "# One more step\n\nPlease complete the security check to access shop.example\n\n## Why do I have to "
        "complete a CAPTCHA?\n\nCompleting the CAPTCHA proves you are a human and lets you in for a while.",
        "To continue, please tick the box below to let us know you're not a robot. Make sure that your browser "
        "accepts cookies.",
    ],
    "max_placeholder_score": [
        "# boats.example\n\nThe domain name boats.example may be for sale. Get a price in less than a day by "
        "filling in the form below. One of our experts will call you.\n\nRelated searches\n\n- Boats\n- Loans",
        "# boats.com is for sale\n\nBuy now for $2,400, or pay monthly. Safe and secure shopping, quick delivery.",
        "This domain has expired. If you are the owner, please sign in to your registrar and renew it today.",
        "This page is parked free, courtesy of Example Hosting. Would you like to buy this domain?",
        "Diese Domain steht zum Verkauf. Bitte senden Sie dem Inhaber ein Angebot über das folgende Formular.",
        "Этот домен продаётся. Чтобы узнать цену, оставьте заявку, и владелец домена свяжется с вами.",
        "该域名正在出售中。如果您对该域名感兴趣，请通过下方表单联系我们报价。",
        "# Account Suspended\n\nThis account has been suspended. Contact your hosting provider to learn more.",
        "# Apache2 Debian Default Page\n\nIt works!\n\nThis is the default welcome page of a new installation. If "
        "you can read this page, it means that the HTTP server is working.\n\n"
        + "The settings are split into several files. Each module has one. Programs are turned off at first. "
        * 3,
        "This is the default web page for this server. The software is running, but no content has been added yet.",
        "# Boats\n\nOur website is under construction. We are working hard on it, so please check back soon.",
        "# Hello world!\n\nWelcome to WordPress. This is your first post. Edit or delete it, then start writing!",
    ],
    "max_filler_share": [
        "# About us\n\nLorem ipsum dolor sit amet, consetetur sadipscing elitr, sed diam nonumy eirmod tempor.",
        "# Our team\n\nVivamus luctus urna sed urna ultricies ac tempor dui sagittis. Donec eget tellus non erat "
        "lacinia fermentum. Nam mollis, nisl a pretium varius, orci metus rutrum est.\n\nRead more",
    ],
    "max_consent_wall_score": [
        "This website uses cookies to give you the best experience. Cookies are small files that are kept on "
        "your device. By continuing you agree to them.\n\nAccept all",
    ],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_page_stays(name):
    assert broken_rule(ORDINARY[name]) is None


@pytest.mark.parametrize(
    ("rule", "text"), [(r, t) for r in JUNK for t in JUNK[r]], ids=lambda value: value[:20]
)
def test_junk_of_the_same_shape_goes(rule, text):
    assert broken_rule(text) == rule

import pytest

from ccrawl_dask.text.edits import mask_pii, without_links
from ccrawl_dask.text.prose import prose_of


@pytest.mark.parametrize(
    ("markdown", "prose"),
    [
        ("## A *b* **c** ~~d~~ _e_ snake_case 2*3", "A b c d e snake_case 2*3"),
        ('> 1. [a](https://x.example/a_(b) "t")  \n> - ![alt](i.png)b', "a\nb"),
        ("[![alt](i.png) a](https://x.example)", "a"),
        ("a\n\n- ```py\n  x = 1\n  ```\n\n---\n\nb", "a\n\nb"),
        ("a\n\n| h | i |\n| --- | --- |\n| 1 | 2 |\n\nb", "a\n\nb"),
        ("h | i\n---|---\n1 | 2\n\nb", "b"),
        ("Let $x_1$ be ``a`b`` so\n\n$$\\int f$$", "Let be so"),
        ("From $5 to $10, or $5-$10", "From $5 to $10, or $5-$10"),
        ("1\\. \\*a\\* \\[b\\](c) &lt;d&gt;", "1. *a* [b](c) <d>"),
        ("a\n~~~\nb", "a\n~~~\nb"),
    ],
)
def test_prose_is_the_text_without_markup(markdown, prose):
    assert prose_of(markdown) == prose


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Ask a.b+c@mail.co.uk.", "Ask email@example.com."),
        ("[a\\_b@x.org](mailto:a_b@x.org?s=1)", "[email@example.com](mailto:email@example.com?s=1)"),
        ("[u](https://x.example/?to=ann%40mail.org)", "[u](https://x.example/?to=email@example.com)"),
        ("请联系ann@mail.cn获取8.8.8.8的", "请联系email@example.com获取192.0.2.1的"),
        ("[a](http://8.8.4.4:80/x) 1.1.1.1.", "[a](http://192.0.2.1:80/x) 192.0.2.1."),
        ("http://[2606:4700::1111]/ 2a00:1450:4001:81b:0:0:0:200e.", "http://[2001:db8::1]/ 2001:db8::1."),
    ],
)
def test_addresses_are_masked(text, masked):
    assert mask_pii(text) == masked == mask_pii(masked)


def test_what_is_not_a_public_address_stays():
    text = (
        "10.0.0.1 192.168.1.1 127.0.0.1 255.255.255.0 fe80::1 ::1 v1.2.3.4 Version 4.2.1.7 1.3.6.1.4.1 "
        "lib-1.2.3.4.jar Chrome/120.0.0.0 999.1.1.1 12:30:45 std::vector logo@2x.png react@18.2.0 @ann"
    )
    assert mask_pii(text) == text


def test_links_go_but_code_and_formulas_stay():
    kept = "`[a](b)` $f[x](y)$ \\[a\\](b)\n\n```\n[a](b)\n```\n"
    assert (
        without_links(kept + "[`a[`](u) [1. b](u) $5 [c](https://x.example) 6$") == kept + "`a[` 1. b $5 c 6$"
    )
    assert without_links("[1. b](u)") == "1\\. b"

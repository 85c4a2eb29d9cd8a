import pytest

from ccrawl_dask.text.edits import mask_pii

MAIL, IP = "email@example.com", "192.0.2.1"


def percent_encoded(text):
    return "".join(f"%{byte:02x}" for byte in text.encode())


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("**ann.lee**@mail.org", f"**{MAIL}**"),
        ("*Write to ann*@mail.org now", f"*Write to {MAIL}* now"),
        ("ann@**mail.org**, or call", f"**{MAIL}**, or call"),
        ("ann**@**mail.org ann@**mail**box.org ann.*lee*@mail.org", f"{MAIL} {MAIL} {MAIL}"),
        ("_ann_@mail.org", f"_{MAIL}_"),
        ("ann\\_@mail.org and _bo@mail.org_", f"{MAIL} and _{MAIL}_"),
        ("**ann@mail.org**.What next?", f"**{MAIL}**.What next?"),
        ("ann@mail.org**Phone**", f"{MAIL}**Phone**"),
        ("an\u200bn\u200b@\u2060ma\xadil.\u200borg", MAIL),
        (
            "ann&#64;mail&#x2e;org ann＠mail.org ann\\@mail.org ann&shy;@mail.org",
            f"{MAIL} {MAIL} {MAIL} {MAIL}",
        ),
        ("ann@[mail.org](http://mail.org). [ann](mailto:ann@mail.org)@mail.org", f"{MAIL}. {MAIL}"),
        (
            f"[Ann](mailto:{percent_encoded('änn.lee@mail.org')}?subject=Hi)",
            f"[Ann](mailto:{MAIL}?subject=Hi)",
        ),
        ("mailto:Ann%20%3Cann%2Elee%40mail%2Eorg%3E,bo@mail.org", f"mailto:Ann%20%3C{MAIL}%3E,{MAIL}"),
        (
            "https://a.example/?next=%2Fu%3Fe%253Dann%2540mail.org",
            f"https://a.example/?next=%2Fu%3Fe%253D{MAIL}",
        ),
        ("https://a.example/staff/ann@mail.org/cv", f"https://a.example/staff/{MAIL}/cv"),
        ("https://a.example/ann@mail.org.html", f"https://a.example/{MAIL}.html"),
        ("http://ann@mail.org/ http://mailto:ann@mail.org", f"http://{MAIL}/ http://mailto:{MAIL}"),
        ("[Ann](/cdn-cgi/l/email-protection#10717e7e507d3e7f62)", "[Ann](/cdn-cgi/l/email-protection#)"),
        ("https://a.example/?q=ip%3D81.2.69.142", f"https://a.example/?q=ip%3D{IP}"),
        ("https://a.example/?ip=2a00%3A1450%3A%3A200e", "https://a.example/?ip=2001:db8::1"),
        ("81.2.**69.142** **IP**81.\u200b2.69.142", f"**{IP}** **IP**{IP}"),
    ],
)
def test_an_address_is_masked_however_it_is_split_or_encoded(text, masked):
    assert mask_pii(text) == masked == mask_pii(masked)


@pytest.mark.parametrize(
    "text",
    [
        'ssh-keygen -t ed25519 -C "{}"',
        "git config user.email {}",
        "    email = {}",
        'send(to="{}")',
        "total = a + b  # ask {}",
        "For ssh access write to {}: she has the keys.",
        "https://shop.example:{}:hunter2",
        "smtp://{}:secret",
        "Ann Lee({})",
        "{}(请注明)",
        "- {} (work)",
        "{}(preferred)",
        "{}[office hours only]",
        "Ask {}[1]",
        "{}(9am-5pm)",
        "Email {}:Phone/Fax 123",
    ],
)
@pytest.mark.parametrize("address", ["ann@mail.org", "git@ann.design", "ann@163.com"])
def test_an_address_in_or_near_code_is_masked(text, address):
    assert mask_pii(text.format(address)) == text.format(MAIL)


@pytest.mark.parametrize(
    "text",
    [
        "git remote add origin git@code.example.org:team/tool.git",
        "ssh -i key.pem -p 2222 deploy@web1.example.org",
        "ssh -T git@code.example.org",
        "scp site.tar root@web1.example.org: && rsync -a . www@web1.example.org:/srv",
        "pip install git+ssh://git@code.example.org/team/tool.git",
        "git clone https://ann@code.example.org/team/tool.git",
        "postgres://app:secret@db.example.org",
        "pi@garden.local:~$ ls\n[root@web1.example.org ~]# ls",
        "Ciphers aes256-gcm@openssh.com",
        "scores = q@k.transpose(-2, -1) + x@layer.weight",
        "y = x@w.to(device)",
        "    return X.T@frame.values",
        "Take `A@np.linalg.inv(B)` or `x@self.bias`.",
        "this@MainActivity.title",
        "cells@meta.data$type",
        "npm i tool@2.1.0-beta.next; systemctl start backup@home.timer; app@2x.min.js",
        "1.5*2.3*4.5",
        "[Ann](https://a.example/) [@ann.social](https://a.example/@ann.social)",
        "### 1.1.1.1 Scope\n\n- [4.2.21.3. IP addresses](#a)\n\n| 12.3.1.25 | Fines |\n\n**3.1.2.2** Loans",
        "The fee is waived (see also 12.3.25.2), cf. 7.2.31.4, unless under rule 3.1.40.2.",
        "As 4.2.1.3 says, upgrade from 2.4.0.1 to 2.4.1.0.",
        'Server: openresty/1.9.7.1\nnumba==0.5.61.2\nAssemblyVersion("3.0.100.0")',
    ],
)
def test_code_and_numbering_stay(text):
    assert mask_pii(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "{} - - [05/Mar/2024] GET /",
        "Her IP address is {}.",
        "nameserver {}",
        "http://{}/admin",
        "ssh root@{}",
        "{}:8080",
        "ip.addr == {}",
    ],
)
@pytest.mark.parametrize("address", ["5.6.7.8", "81.2.69.142"])
def test_small_numbers_are_an_address_where_the_text_says_so(text, address):
    assert mask_pii(text.format(address)) == text.format(IP)


@pytest.mark.parametrize(
    "text", ["### {} Blocked for spam", "| {} | Leeds |", "Update: {}", "See also {}", "web-{}"]
)
def test_large_numbers_are_no_section_or_version(text):
    assert mask_pii(text.format("93.184.216.34")) == text.format(IP)


def test_addresses_in_tables_and_after_weak_signs_of_a_version_are_masked():
    for text in (
        "| 24.13.7.33 | Chicago |",
        "user-81.2.69.161",
        "Last update: 81.2.69.162",
        "ann@self.org",
        "See 13.20.145.201 in the logs",
        "Access point: 20.12.33.14",
    ):
        assert mask_pii(text) != text
    for text in ("Chrome 120.0.60.109", "lib-4.2.1.70", "update 11.0.22.7"):
        assert mask_pii(text) == text

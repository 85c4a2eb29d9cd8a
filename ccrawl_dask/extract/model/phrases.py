"""The wording of controls and of closing appeals, in the web's most common languages."""

from __future__ import annotations

import re

# A line that says only this is never part of the text.
CONTROL_LABEL = re.compile(
    r"advert(?:isement)?s?(?:\W+(?:scroll|article|story|continue)[a-z ]*)?|sponsored(?: links?| content)?"
    r"|(?:story|article|content) continues (?:below|after)[a-z ]*|(?:continue|keep) reading(?: below)?"
    r"|(?:read|show|see|view|load|learn|find out) (?:more|less|all)|read (?:the )?full (?:story|article)"
    r"|copy (?:code|link|to clipboard)|(?:link )?copied(?: to clipboard)?|click to (?:expand|enlarge|copy|zoom)"
    r"|(?:show|hide) (?:code cell \w+|caption)|share (?:on \w+|this(?: \w+)?|article|post)"
    r"|(?:back|scroll|return) to top|skip (?:to (?:main )?content|advertisement)|add to (?:cart|basket|bag|wishlist)"
    r"|this \w+ requires javascript|your browser does(?: not|n.t) support [\w ]+|please enable javascript[\w ]*"
    r"|anzeige|werbung|weiterlesen|mehr (?:lesen|anzeigen|erfahren)|nach oben|in den warenkorb|artikel teilen"
    r"|publicité|lire la suite|en savoir plus|voir plus|publicidade?|pubblicità|(?:leer|ver) más"
    r"|(?:leia|ver|saiba) mais|contin[uú]a (?:depois|após|después)[a-z ]+publicidade?"
    r"|leggi (?:di più|tutto)|advertentie|lees (?:meer|verder)|reklama?|annonse?|läs mer|czytaj (?:więcej|dalej)"
    r"|реклама|читать (?:далее|дальше|полностью)|подробнее|διαφήμιση|διαβάστε περισσότερα|iklan|quảng cáo|xem thêm"
    r"|إعلان|اقرأ المزيد|विज्ञापन"
    r"|[广廣]告|広告|광고|阅读(?:全文|更多)|展开全文|查看更多|复制代码|続きを読む|もっと見る|더보기"
)
# These are also words that a text may define or list, so they count only as a link or a button, or before "…".
CONTROL_WORD = re.compile(
    r"ads?|copy|share|tweet|pin(?: it)?|print|save|e-?mail|reply|quote|report|like|close|back|edit|expand|collapse"
    r"|loading|top|more|subscribe|sign (?:up|in)|log ?in|follow|teilen|drucken|antworten|zitieren|schließen"
    r"|partager|imprimer|répondre|compartir|compartilhar|condividi|поделиться|ответить|分享|复制|回复|打印"
)
# The label of links to the site's other stories. It ends its line, or a colon follows.
MORE_TO_READ = re.compile(
    r"\W{0,3}(?:related(?: (?:posts?|articles?|stor(?:y|ies)|content|news|videos?|coverage))?|read (?:also|more|next)"
    r"|also read|you (?:may|might) (?:also )?like|don.t miss|more (?:stories|on this (?:story|topic))"
    r"|recommended (?:for you|reading)"
    r"|lesen sie auch|lese?tipp|auch (?:interessant|lesen)|mehr zum thema|ähnliche (?:artikel|beiträge)"
    r"|das könnte (?:sie|dich) auch interessieren|[àa] lire (?:aussi|également)|lire aussi|sur le même sujet"
    r"|(?:lee|lea|leia) tamb[ié]+[nm]|te puede interesar|leggi anche|lees ook|läs (?:också|även)|les også|læs også"
    r"|(?:czytaj|zobacz) (?:też|także|również)|читайте также|читайте також|(?:ссылки|материалы|новости) по теме"
    r"|διαβάστε (?:επίσης|ακόμ[αη])|σχετικά άρθρα|baca juga|اقرأ أيضا"
    r"|相关(?:阅读|文章|新闻|报道)|延伸[阅閱][读讀]|関連記事|관련 ?기사)"
    r"\s*(?:[:：|]|\W*$)"
)
CONTENTS_LABEL = re.compile(
    r"(?:(?:table of )?contents|on this page|in this (?:article|guide|post)|jump to|inhalt(?:sverzeichnis)?"
    r"|sommaire|table des matières|[íi]ndice|содержание|目[录次錄])\W*"
)
APPEAL = re.compile(
    r"support(?:ing)? (?:us|me|our (?:work|journalism|mission|reporting|newsroom)|my work)\b"
    r"|support (?:independent|local) journalism|we (?:rely|depend) on (?:readers|donations)"
    r"|donate (?:now|today|here|to us)|donating\b|mak(?:e|ing) an? (?:[\w-]+ ){0,2}donation"
    r"|your (?:donation|contribution|support) (?:\w+ ){0,2}(?:helps|makes|keeps|allows|enables)|buy (?:me|us) a coffee"
    r"|(?:sign up|subscribe)(?: \w+)? (?:for|to) (?:our|my) |follow (?:us|me) on "
    r"|unterstützen? (?:sie )?(?:uns|mich|unsere arbeit)\b|jetzt spenden|mit (?:einer|ihrer|deiner) spende"
    r"|soutenez-nous|nous soutenir|faites un don|apóyanos|haz una donación|sostienici|apoie o jornalismo|wesprzyj nas"
    r"|поддержите нас|подписывайтесь на наш"
)
# What may come before the request that opens an appeal, as in "If you liked this story, please consider".
APPEAL_OPENING = re.compile(
    r"\W*(?:(?:if|like|liked|love|enjoy|enjoyed|want|wenn|gefällt|si|se)\b[^.!?,]{0,100}[,?!] )?"
    r"(?P<please>please,? |bitte )?(?:you can (?:also )?)?(?:consider )?(?:help )?"
)

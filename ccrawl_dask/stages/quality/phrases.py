"""What soft 404s, bot checks, consent walls and placeholders say, in lower case and in some twenty-five languages.

In `NOT_FOUND`, `BOT_CHECK`, `CONSENT` and `PLACEHOLDER` a line is one phrase, and an indented line continues it.
` + ` separates groups that must all occur in one sentence, and `|` separates a group's alternatives. Every text
is searched for each first group, so those are kept short. The other tables are plain lists.
"""

NOT_FOUND = """
page|url|article|content|resource|file + not found|not be found|n't be found|not exist|n't exist|no longer exist
    |n't find|not find|unable to find|can't seem to find|no longer available|not available|n't available
    |is unavailable|gone missing|is missing|has been removed|been moved|have been removed|isn't here|not here
    |n't locate|not locate|nowhere to be found
looking for + n't find|not find|n't seem to find|not here|isn't here|not exist|n't exist|not be found|moved
lo que busca|lo que estás buscando + podido encontrar|no encontramos|no pudimos encontr|no podemos encontr
nothing + was found|nothing found|nothing here
404 + not found|error|fehler|erreur|erro|ошибка|błąd|lỗi|错误|エラー|오류|خطأ
seite|inhalt + nicht gefunden|existiert nicht|nicht existiert|existiert leider|gibt es nicht|gibt es leider
    |nicht mehr verfügbar|nicht verfügbar|nicht finden|nicht vorhanden
page + introuvable|n'existe p|non trouvée|pas été trouvée|pas trouv|pas pu trouver|plus disponible|ne trouvons
página|pagina + no encontrada|no existe|no se encontr|no se encuentra|no se ha encontr|no se pudo encontr
    |no se puede encontr|podido encontrar|no pudimos encontr|no podemos encontr|no encontramos|no está disponible
    |não encontrada|não existe|não foi encontrada|não foi possível encontr|não pode ser encontr|não encontramos
    |não conseguimos encontr|não está disponível|non trovata|non esiste|non è stata trovata|non è disponibile
    |non è più disponibile|impossibile trovare|a trovare|niet gevonden|bestaat niet|niet vinden
    |niet worden gevonden|nu a fost găsită|nu există
stron + nie znaleziono|nie istnieje|nie została znaleziona|nie została odnaleziona|znaleźć|nie ma takiej
stránk + nenalezen|nebyla nalezena|neexistuje|nenašla|nenájden
sidan|siden + hittades inte|inte hitta|finns inte|ikke fundet|ikke funnet|findes ikke|finnes ikke|ikke finde
sivu + ei löy|ei ole olemassa
oldal + nem található|nem létezik
sayfa + bulunam|mevcut değil|bulamadık
halaman + tidak ditemukan|tidak dapat ditemukan|tidak tersedia|tidak ada|tidak dijumpai|tidak dapat menemukan
trang + không tìm thấy|không tồn tại|không thể tìm thấy|không còn tồn tại|đã bị xóa
страниц + не найдена|не существует|не удалось найти|не можем найти|была удалена|недоступна|не е намерена|нет на
сторінк + не знайден|не існує|не вдалося знайти
σελίδα + δεν βρέθηκε|δε βρέθηκε|δεν υπάρχει
صفح + غير موجود|العثور|غير متوفر|غير متاح|یافت نشد|پیدا نشد|وجود ندارد
דף|עמוד + לא נמצא|לא קיים|אינו קיים
पेज|पृष्ठ + नहीं मिल|मौजूद नहीं|उपलब्ध नहीं
পৃষ্ঠা|পাতা|পেজ + পাওয়া যায়নি
หน้า + ไม่พบ|ไม่มีอยู่
页面|网页|頁面|網頁|查看的内容|访问的内容 + 不存在|未找到|找不到
    |没有找到|沒有找到|无法找到|無法找到|已被删除|已删除|走丢|不见了
ページ + 見つかりません|存在しません|見つけることができません|削除された
페이지 + 찾을 수 없|존재하지 않|삭제되었
"""
NOT_FOUND_TITLES = """
404|not found|404 error|error 404|nothing found|nicht gefunden|fehler 404|erreur 404|no encontrado|не найдено
"""
NOT_FOUND_SUPPORT = """
home|go back|return to|try |please|sorry|oops|check the|typed|search box|search bar|contact us|links below
on track|the link|these links|this link|previous page
startseite|bitte|leider|zurück|überprüfen sie|accueil|veuillez|désolé|vérifiez|essayez|inicio|página principal
lo sentimos|comprueb|verifi|inicial|desculpe|torna|spiacenti|controll|główn|sprawdź|przepraszamy|ana sayfa|lütfen
beranda|silakan|maaf|trang chủ|vui lòng|xin lỗi|главн|проверьте|попробуйте|возможно|извините|воспользуйтесь
головн|αρχική|الرئيسية|يرجى|عذر|لطفا|कृपया|หน้าแรก|หน้าหลัก|กรุณา|โปรด|首页|首頁|请|請|抱歉|返回|トップ|ください
申し訳|お手数|주세요|바랍니다|죄송|홈으로
"""

BOT_CHECK = """
human + verif|confirm|prove|make sure|ensure|check that|check if|checking|show us|let us know
robot + you are|you're + verif|confirm|prove|sure|check|show|know|think|suspect|seem|click|please
robot + i'm not|i am not|sie kein|du kein|bin kein|n'êtes pas|suis pas|no eres|no es un|no soy
    |non sei|non sono|geen robot|nie jesteś|nie jestem|nejste|olmadığınız|değilim|bukan robot|không phải|inte är
not a bot|you are a bot|you were a bot|kein bot|pas un bot|no eres un bot|не бот|ボットではない|incapsula incident
your request + being verified|been blocked|was blocked|verifying|flagged as|looks automated
browser + checking your|verifying your|checking the|wird überprüft|wird geprüft|überprüfen ihren|überprüfung ihres
    |verifica del|controllo del|controleren|memeriksa
connection + checking|review the security|verifying
javascript + enable|turn on|is disabled|is required|aktivier|activer|activez|activa|habilit|ative|abilita|attiva
    |włącz|inschakel|etkinleştir|aktifkan|bật|включите|увімкніть|启用|开启|啟用|有効に|활성화|تفعيل|تمكين|เปิดใช้
traffic + unusual|automated|suspicious
security + security check|security service to protect|security verification
captcha + complete|solve|enter the|lösen|résoudre|complét|resuelv|введите
blocked + you have been|you've been|your ip|your access
access + access denied|don't have permission|do not have permission|has been denied
press & hold|press and hold|ddos protection by|too many requests
mensch + sie ein mensch|du ein mensch
verbindung + sicherheit ihrer|verbindung sicher ist|website sicher ist
zugriff verweigert|ungewöhnlichen datenverkehr|sicherheitsüberprüfung|accès refusé|acceso denegado|acesso negado
humain + vous êtes|vérifi
navigateur|connexion + vérification de votre|vérifions|vérifier la sécurité
humano + eres|usted es|você é|verifi|confirm
navegador|conexión|conexão + comprobando|verificando|revisar la seguridad
robô + não é um|não sou
umano + sei un|verifica|conferma
een mens bent|jesteś człowiekiem|sprawdzanie przeglądarki|insan olduğunuz|tarayıcınız kontrol|anda adalah manusia
bạn là con người|bạn là người|không phải là người máy|kiểm tra trình duyệt
робот + вы не|я не|ви не|отправляли вы
вы человек|ви людина|доступ запрещен|доступ ограничен|подозрительн
браузер + проверка|проверяем|перевірка
ρομπότ + δεν είστε|δεν είμαι
روبوت|ربات + لست|نیستید|نیستم
أنك إنسان|أنك بشر|التحقق من متصفح|אינך רובוט|रोबोट नहीं|आप मानव|आप इंसान|คุณเป็นมนุษย์|ไม่ใช่หุ่นยนต์|ไม่ใช่บอท
验证|驗證|确认|確認|证明 + 您是真人|你是真人|是人类|是人類|不是机器人|不是機器人|人机验证
    |安全验证|安全驗證|滑块|完成验证
浏览器|瀏覽器|连接 + 正在检查|正在检测|正在檢查|正在验证|安全性
异常流量|访问过于频繁|访问被拒绝|ロボットではない|ロボットではあり|人間であること|アクセスが拒否
ブラウザ|接続 + 確認しています|確認中|セキュリティを確認|安全性を確認
로봇이 아|사람인지 확인|사람임을|브라우저를 확인|비정상적인 트래픽
"""
BOT_CHECK_TITLES = """
just a moment|one moment, please|attention required|access denied|are you a robot|are you human|security check
pardon our interruption|403 forbidden|captcha|robot check|one more step|einen moment|nur einen moment|un instant
un momento|um momento|even geduld|один момент|请稍候|しばらくお待ちください|잠시만 기다리십시오|chờ một chút
"""
BOT_CHECK_SUPPORT = """
please|your browser|your request|your network|your computer|ray id|cloudflare|few seconds|redirect|reload|continue
proceed|you can|you were|you just|you are seeing|administrator|site owner
this page|this website|this block|reference|sorry|bitte|sekunden
weitergeleitet|ihr browser|veuillez|secondes|redirig|continuer|espere|aguarde|segundos|continuar|attendi|secondi
seconden|sekund|proszę|lütfen|saniye|detik|vui lòng|giây|пожалуйста|секунд|подождите|вашего|يرجى|ثوان|कृपया|โปรด
กรุณา|วินาที|请|請|秒|您|ください|주세요|잠시
"""

CONSENT = """
cookie + we use cookie|we also use|use cookies and|this website use|this site use|our website use|our site use
    |website stores|site stores|must accept|utilisons des|avec votre accord|nasi partnerzy|przechowujemy
    |we and our|our use of cookies|by clicking|by continuing|you agree|you consent|your consent|accept cookies
    |accept all cookies|allow all cookies|we use necessary|we use essential|we use our own|we would like to
    |we'd like to|wir verwenden|wir nutzen|wir setzen|verwenden wir|nutzen wir|wir und unsere|diese website
    |diese webseite|unsere website|stimmen sie|nous utilisons|ce site utilise|notre site utilise|nos partenaires
    |vous acceptez|en cliquant|utilizamos|usamos|este sitio|esta web|este site|nuestros socios|nossos parceiros
    |al hacer clic|ao clicar|utilizziamo|usiamo|questo sito|nostri partner|cliccando|wij gebruiken|we gebruiken
    |deze website|wij maken gebruik|używamy|wykorzystujemy|ta strona|korzystamy|používáme|vi använder|vi bruger
    |vi bruker|folosim|kami menggunakan|situs ini|chúng tôi sử dụng|trang web này|мы используем|сайт использует
    |ми використовуємо|χρησιμοποιούμε|我们使用|本网站使用|我們使用|本網站使用
    |我们和我们的|使用しています|使用します|当サイト
partners + we and our|with your consent|with your permission
your privacy + we value|we care about|we respect
accept all|reject all|alle akzeptieren|alle ablehnen|tout accepter|tout refuser|aceptar tod|rechazar tod|aceitar t
    |accetta tutt|rifiuta tutt|alles accepteren|akceptuj wszystk|принять все|tümünü kabul|chấp nhận tất cả
    |全部接受|接受全部|接受所有|すべて同意|すべて許可|すべて受け入れ|모두 동의|모두 허용|모두 수락|قبول الكل|ยอมรับทั้งหมด
werbung + mit werbung und tracking|mit werbung lesen|mit werbung weiter
szanujemy twoją prywatność|respektieren ihre privatsphäre|respectons votre vie privée|valoramos tu privacidad
wir und unsere partner|nos partenaires et nous|nous et nos partenaires|nosotros y nuestros socios
çerez + kullanıyoruz|kullanmaktayız|kullanılmaktadır|bu site|sitemiz
eväste + käytämme
sütik + használunk|weboldal
ciastecz + używamy|ta strona|wykorzystujemy
куки + мы используем|сайт использует
تعريف الارتباط + نستخدم|يستخدم هذا|يستخدم موقعنا
کوکی + استفاده می
עוגיות + משתמש
कुकी + हम |यह वेबसाइट
คุกกี้ + เราใช้|เว็บไซต์นี้
クッキー + 当サイト|本サイト|当社|このサイト|ウェブサイトでは
쿠키 + 당사|이 웹사이트|본 웹사이트|이 사이트|저희|우리는
"""
CONSENT_TITLES = """
before you continue|before you continue to google|before you continue to youtube|cookie consent|cookie settings
your privacy choices|privacy preference center|bevor sie fortfahren|cookie-einstellungen|avant de continuer
antes de continuar|prima di continuare|прежде чем продолжить
"""
CONSENT_SUPPORT = """
cookie|consent|privac|personali|accept|reject|settings|preferences|partner|advertis| ads|measure|your choice|device
our services|legitimate|einwillig|zustimm|datenschutz|einstellung|akzept|werbung|widerruf|confidentialité|refus
paramètres|publici|partenaires|choix|acept|rechaz|configura|aceit|accett|toestemming|instellingen|zgod|prywatno
ustawie|çerez|gizlilik|privasi|riêng tư|đồng ý|cài đặt|соглас|конфиденциальн|настро|реклам|الارتباط|خصوصي|موافق
कुकी|सहमत|คุกกี้|ยอมรับ|ยินยอม|同意|隐私|隱私|设置|設定|广告|広告|クッキー|プライバシー|쿠키|동의|설정|개인정보
experience|agree|analy|erlebnis|expérience|experiencia|esperienza|souhlas|samtyck|samtykk|hyväksy|elfogad|сайт|体验
"""

# Parked domains, suspended accounts, and what a server or a blog shows before it has any content.
PLACEHOLDER = """
domain + this domain|diese domain|ce domaine|ce nom de domaine|the domain name + for sale|buy this|purchase|is parked
    |has expired|is expired|been registered|recently registered|was registered|is available|make an offer|kaufen
    |zum verkauf|geparkt|wurde registriert|soeben|à vendre|en vente|a été enregistré|a expiré
for sale + .com is|.net is|.org is|.com may be|this website is|this site is
parked + this page is|this web page is|parked free
account + this account|hosting account + suspended
this site|this web|our site|our web|this page is + under construction|coming soon|been suspended|down for maintenance
    |scheduled maintenance|been disabled|not yet configured
web server|http server + if you see this page|if you can read this page|this page is used to test|no content has been
default + this is the default + page|index|website|web site
server at this site|thank you for using nginx|future home of|welcome to wordpress|this is an example page
if you're seeing this + tomcat
domini|domíni + este dom|questo dom + en venta|a la venta|à venda|in vendita|ha expirado|aparcado|registrado|registrato
domein + dit domein|deze domein + te koop|geregistreerd|gereserveerd
domena + na sprzedaż|jest zaparkowana|wygasła
домен + этот домен|данный домен|домен прода|срок регистрации + продает|продаж|припаркован|истек
hier entsteht + internetpräsenz|webseite|website|homepage
site en construction|sitio en construcción|site em construção|sito in costruzione|сайт находится в разработке
域名 + 此域名|该域名|本域名|您访问的域名 + 出售|转让|过期|到期
网站正在建设中|站点创建成功
このドメインは + 販売|売り|期限|取得されて
"""
PLACEHOLDER_TITLES = """
welcome to nginx|it works|apache2 ubuntu default page|apache2 debian default page|default web site page
test page for the apache http server|apache http server test page|http server test page|testing 123|apache tomcat
test page for the nginx http server|web server's default page|domain default page|welcome to openresty|default page
account suspended|website suspended|parked domain|domain for sale|this domain is for sale|under construction
"""
PLACEHOLDER_SUPPORT = """
domain|domini|domein|домен|域名|ドメイン|owner|price|offer|transfer|broker|payment|related searches|sponsored
hosting|server|configur|documentation|support|administrator|webmaster|upload|please|contact|check back|soon|patience
sorry|buy|search|first post|edit or delete|start writing|bitte|inhaber|veuillez|contacte
"""
# The words of lorem ipsum, and of the programs that make more of it.
FILLER = """
lorem ipsum dolor sit amet consectetur consectetuer adipiscing adipisicing elit sed do eiusmod tempor incididunt ut
labore et dolore magna aliqua enim ad minim veniam quis nostrud exercitation ullamco laboris nisi aliquip ex ea commodo
consequat duis aute irure in reprehenderit voluptate velit esse cillum eu fugiat nulla pariatur excepteur sint occaecat
cupidatat non proident sunt culpa qui officia deserunt mollit anim id est laborum consetetur sadipscing elitr diam
nonumy nonummy eirmod invidunt aliquyam erat voluptua at vero eos accusam justo duo dolores rebum stet clita kasd
gubergren takimata sanctus ac accumsan aenean aliquam aliquet ante arcu auctor augue bibendum blandit condimentum congue
convallis cras curabitur cursus dapibus dictum dignissim donec dui efficitur egestas eget eleifend elementum eros etiam
euismod facilisi facilisis faucibus felis fermentum feugiat finibus fringilla fusce gravida hendrerit iaculis imperdiet
integer interdum lacinia lacus laoreet lectus leo libero ligula lobortis luctus maecenas malesuada massa mattis mauris
maximus metus mi molestie mollis morbi nam nec neque nibh nisl nullam nunc odio orci ornare pellentesque pharetra
phasellus placerat porta porttitor posuere praesent pretium proin pulvinar purus quam quisque rhoncus risus rutrum
sagittis sapien scelerisque sem semper sodales sollicitudin suscipit suspendisse tellus tempus tincidunt tortor
tristique turpis ullamcorper ultrices ultricies urna varius vehicula vel venenatis vestibulum vitae vivamus viverra
volutpat vulputate
"""

# A sentence with one of these speaks to the visitor, or for the site, as a notice does.
TO_THE_VISITOR = """
you are|you're|you were|you requested|you have|you've|you tried|you agree|your |we |we'|our |this site|this web
this page|that page|requested|please|sorry|oops|looks like|by clicking|ihre|wir |leider|bitte|gesuchte|diese seite
diese web|angeforderte|aufgerufene|dass sie|vous |votre |nous |désolé|demandée|ce site|cette page|busca|solicit
amos |este sit|esta página|eres |você|procura|cercando|richiesta|iamo |questo sito|che sei|wij |zoekt|deze |szuka
amy |emy |aradığınız|oruz|unuz|anda |kami |bạn|chúng tôi|вы |мы |ваш|запрашиваем|запрошенн|к сожалению|сайт исполь
ви |ми |تبحث|نستخدم|عذر|أنك|شما|आप|हम |คุณ|เรา|ขออภัย|您|你|我们|我們|抱歉|本网站
お探し|当サイト|ください|申し訳|アクセスしよう
요청하신|찾으시는|죄송|당사|주세요|이 웹사이트|používáme|hledan|vi |käytämme|etsimää|keresett|ούμε|ψάχνετε
this domain|this account|if you see|diese domain|ce domaine|este dom|questo dom|этот домен|域名|このドメイン
"""

# A sentence with one of these explains a notice, or tells of the writer's own trouble with one.
EXPLAINING = """
means that|means the|status code|response code|indicates that|occurs when|happens when|appears when|is when|is what
error when|error is a|error is an|is returned|is shown when|is displayed when|refers to|is a test|known as|often called
usually|typically|commonly|if you can't find|if you cannot find|if you don't find|i get |i tried|i have tried|i keep
bedeutet|statuscode|tritt auf|signifie|code d'état|code de statut|se produit|significa|código de estado|ocurre cuando
código de status|ocorre quando|codice di stato|si verifica quando|betekent|oznacza|znamená|betyder|anlamına gel|berarti
nghĩa là|mã trạng thái|означает|означає|код ответа|код состояния|возникает|σημαίνει|يعني|تعني|मतलब|หมายถึง|หมายความ
状态码|狀態碼|意味着|是指|是一种|是一種|とは|ステータスコード|意味し|상태 코드|의미
"""
# A title that starts or ends with one of these promises an explanation, or names a policy that is the page itself.
EXPLAINING_TITLES = """
what is|what are|what does|how to|how do|how can|why do|why does|explained|fixing|understanding|was ist|was sind
was bedeutet|qu'est-ce|comment |qué es|qué son|cómo |o que é|o que são|como |cos'è|cosa sono|wat is|wat zijn|co to jest
nedir|apa itu|là gì|что такое|что значит|как |що таке|ما هو|ما هي|क्या है|คืออะไร|什么是|是什么|什麼是|如何|とは|방법
cookie policy|cookies policy|cookie statement|privacy policy|privacy notice|privacy statement|about cookies
datenschutzerklärung|cookie-richtlinie|politique de confidentialité|politique de cookies|política de cookies
política de privacidad|informativa sulla privacy|cookiebeleid|privacybeleid|polityka prywatności|polityka cookies
политика конфиденциальности|隐私政策|隱私權政策|プライバシーポリシー|개인정보처리방침
"""

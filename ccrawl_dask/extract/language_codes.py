"""ISO 639 codes as Common Crawl's index spells them: three letters, and macrolanguages such as `nor`."""

_SPELLINGS = """
    aa:aar ab:abk ae:ave af:afr ak:aka am:amh an:arg ar:ara as:asm av:ava ay:aym az:aze ba:bak be:bel
    bg:bul bh:bih bi:bis bm:bam bn:ben bo:bod br:bre bs:bos ca:cat ce:che ch:cha co:cos cr:cre cs:ces
    cu:chu cv:chv cy:cym da:dan de:deu dv:div dz:dzo ee:ewe el:ell en:eng eo:epo es:spa et:est eu:eus
    fa:fas ff:ful fi:fin fj:fij fo:fao fr:fra fy:fry ga:gle gd:gla gl:glg gn:grn gu:guj gv:glv ha:hau
    he:heb hi:hin ho:hmo hr:hrv ht:hat hu:hun hy:hye hz:her ia:ina id:ind ie:ile ig:ibo ii:iii ik:ipk
    in:ind io:ido is:isl it:ita iu:iku iw:heb ja:jpn ji:yid jv:jav jw:jav ka:kat kg:kon ki:kik kj:kua
    kk:kaz kl:kal km:khm kn:kan ko:kor kr:kau ks:kas ku:kur kv:kom kw:cor ky:kir la:lat lb:ltz lg:lug
    li:lim ln:lin lo:lao lt:lit lu:lub lv:lav mg:mlg mh:mah mi:mri mk:mkd ml:mal mn:mon mo:ron mr:mar
    ms:msa mt:mlt my:mya na:nau nb:nor nd:nde ne:nep ng:ndo nl:nld nn:nno no:nor nr:nbl nv:nav ny:nya
    oc:oci oj:oji om:orm or:ori os:oss pa:pan pi:pli pl:pol ps:pus pt:por qu:que rm:roh rn:run ro:ron
    ru:rus rw:kin sa:san sc:srd sd:snd se:sme sg:sag sh:hbs si:sin sk:slk sl:slv sm:smo sn:sna so:som
    sq:sqi sr:srp ss:ssw st:sot su:sun sv:swe sw:swa ta:tam te:tel tg:tgk th:tha ti:tir tk:tuk tl:tgl
    tn:tsn to:ton tr:tur ts:tso tt:tat tw:twi ty:tah ug:uig uk:ukr ur:urd uz:uzb ve:ven vi:vie vo:vol
    wa:wln wo:wol xh:xho yi:yid yo:yor za:zha zh:zho zu:zul alb:sqi arb:ara arm:hye ary:ara arz:ara
    baq:eus bur:mya chi:zho cmn:zho cze:ces dut:nld fil:tgl fre:fra fuv:ful geo:kat ger:deu gre:ell
    gug:grn ice:isl ltg:lav mac:mkd mao:mri may:msa nob:nor per:fas pes:fas rum:ron sdh:kur slo:slk
    swh:swa tib:bod uzs:uzb wel:cym wuu:zho yue:zho zsm:msa azj:aze ckb:kur gaz:orm khk:mon kmr:kur
    lvs:lav npi:nep ory:ori plt:mlg uzn:uzb ydd:yid
    """
_CLD2 = """
    aar abk afr aka amh ara asm aym aze bak bel ben bih bis bod bos bre bug bul cat ceb ces chr cos crs
    cym dan deu div dzo ell eng epo est eus fao fas fij fin fra fry gla gle glg glv got grn guj hat hau
    haw heb hin hmn hrv hun hye ibo iku ile ina ind ipk isl ita jav jpn kal kan kas kat kaz kha khm kin
    kir kor kur lao lat lav lif lin lit ltz lug mal mar mfe mkd mlg mlt mon mri msa mya nau nbl nep nld
    nno nor nso nya oci ori orm pan pol por pus que roh ron run rus sag san sco sin slk slv smo sna snd
    som sot spa sqi srp ssw sun swa swe syr tam tat tel tgk tgl tha tir tlh ton tsn tso tuk tur uig ukr
    urd uzb ven vie vol war wol xho yid yor zha zho zul
    """
_LANGID = """
    ace afr amh ara arg asm aze bak bcl bel ben bos bre bul cat ces crh cym dan deu dzo ell eng epo est
    eus ext fao fas fin fra fry ful gcf gcr gla gle glg gom grc grn guj guw hat hau hbo heb hin hrv hun
    hye ibo ind isl ita jav jpn kab kan kat kaz khm kik kin kir kor kur lao lat lav lij lin lit ltz lug
    mal mar mkd mlg mlt mon msa mya nep nld nno nor nso oci ori orm pan pcm pol por pus que ron rus san
    sin slk slv sme sna som sot spa sqi srp swa swe tam tat tel tgk tgl tha tuk tur uig ukr urd uzb vec
    vie vol wln xho yor zho zul
    """

# Two-letter codes, librarians' codes and members of a macrolanguage, each with the index's code.
SPELLINGS = dict(pair.split(":") for pair in _SPELLINGS.split())
# What each identifier can answer, listed here so that checking an option loads no model.
ANSWERS = {"pycld2": frozenset(_CLD2.split()), "py3langid": frozenset(_LANGID.split())}
CODES = frozenset(SPELLINGS.values()).union(*ANSWERS.values())

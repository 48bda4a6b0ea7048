r"""Praat's backslash trigraphs, such as `\sh` for `ʃ`."""

import re
from collections.abc import Sequence

from rnnpred.data.labels.segments import composed

# Each entry is the two characters after the backslash, then the character that they encode.
_IPA_LETTERS = """
    abɒ aeæ asɑ atɐ ayɒ b^ɓ bcʙ bfβ ccɕ cfχ ctɔ d.ɖ d^ɗ dhð e-ɘ efɛ erɜ f.ɽ ffɸ fhɾ g^ɠ gcɢ gfɣ gsɡ
    h-ħ h^ɦ hcʜ hjɧ hsʊ htɥ i-ɨ icɪ idɿ irʅ j-ɟ j^ʄ jcʝ kbɞ l-ɬ l.ɭ lcʟ lzɮ l~ɫ mjɱ mlɰ mtɯ n.ɳ ncɴ
    ngŋ njɲ o-ɵ o/ø oeœ r.ɻ rcʀ rhɤ riʁ rlɺ rtɹ s.ʂ shʃ srɚ swə t.ʈ tSʧ tfθ tsʦ u-ʉ vsʋ vtʌ wtʍ ycʏ
    ytʎ z.ʐ zcʑ zhʒ G^ʛ O.ʘ Oeɶ 9-ʢ 9eʕ ?-ʡ ?gʔ |-ǂ |1ǀ |2ǁ
"""
_IPA_MODIFIERS = """
    '1ˈ '2ˌ .fˑ :fː _u‿ apʼ hr˞ ^9ˁ ^?ˀ ^Gᶭ ^Hʱ ^Mᵚ ^Nᵑ ^Yᶣ ^fᶠ ^gˠ ^hʰ ^jʲ ^lˡ ^mᵐ ^nⁿ ^sˢ ^wʷ ^xˣ
    ^yʸ '^\u0301 +v\u031f -^\u0304 -v\u0320 0^\u030a 0v\u0325 3v\u0339 :^\u0308 :v\u0324 Dv\u033b
    N^\u0306 Nv\u032a T(\u0318 T)\u0319 T^\u031d Tv\u031e Uv\u033a ^^\u0302 `^\u0300 cn\u031a
    cv\u031c li\u0361 nv\u032f v^\u030c x^\u033d |v\u0329 ~<\u0334 ~^\u0303 ~v\u0330
"""
_LATIN_LETTERS = """
    a"ä a'á a;ą a^â a`à aoå a~ã c'ć c,ç c<č d-đ d<ď e"ë e'é e;ę e<ě e^ê e`è g<ǧ i"ï i'í i^î i`ì l/ł
    n'ń n<ň n~ñ o"ö o'ó o:ő o^ô o`ò o~õ r<ř s'ś s<š ssß t<ť thþ u"ü u'ú u:ű u^û u`ù uoů y"ÿ y'ý z!ż
    z'ź z<ž A"Ä A'Á A;Ą A^Â A`À AeÆ AoÅ A~Ã C'Ć C,Ç C<Č D-Đ D<Ď E"Ë E'É E;Ę E<Ě E^Ê E`È G<Ǧ I"Ï I'Í
    I^Î I`Ì L/Ł N'Ń N<Ň N~Ñ O"Ö O'Ó O/Ø O:Ő O^Ô O`Ò O~Õ R<Ř S'Ś S<Š T<Ť ThÞ U"Ü U'Ú U:Ű U^Û U`Ù UoŮ
    Y"Ÿ Y'Ý Z!Ż Z'Ź Z<Ž
"""
_GREEK_LETTERS = """
    alα beβ gaγ deδ epε zeζ etη teθ ioι kaκ laλ muμ nuν xiξ onο piπ roρ siσ s2ς taτ upυ fiφ ciχ psψ
    omω
"""
TRIGRAPHS = {
    f"\\{entry[:2]}": entry[2]
    for table in (_IPA_LETTERS, _IPA_MODIFIERS, _LATIN_LETTERS, _GREEK_LETTERS)
    for entry in table.split()
}

X_SAMPA_BASE = "[hjlprsvxzBGHJKLMNORX3@?<>!|=:]"
"""Matches a character that X-SAMPA may follow with a backslash."""
_TRIGRAPH = re.compile("|".join(map(re.escape, TRIGRAPHS)))
# `r\ep` may be X-SAMPA's `r\`, `e` and `p`, but `p\^h` and `t\sh` cannot be X-SAMPA.
_UNAMBIGUOUS_TRIGRAPH = re.compile(rf"(?:(?<!{X_SAMPA_BASE})|(?=\\[\W0]))(?:{_TRIGRAPH.pattern})")


def decode_trigraphs(labels: Sequence[str]) -> list[str]:
    """Replace the trigraphs in `labels`, which come from one tier or file, with Unicode.

    A trigraph that is also valid X-SAMPA is replaced only if `labels` has an unambiguous trigraph
    and no backslash outside a trigraph.
    """
    text = "\n".join(labels)
    is_praat_notation = _UNAMBIGUOUS_TRIGRAPH.search(text) and "\\" not in _TRIGRAPH.sub("", text)
    pattern = _TRIGRAPH if is_praat_notation else _UNAMBIGUOUS_TRIGRAPH
    return [
        composed(pattern.sub(lambda match: TRIGRAPHS[match[0]], label)) if "\\" in label else label
        for label in labels
    ]

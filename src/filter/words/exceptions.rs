//! The chunks that no rule divides rightly: contractions, abbreviations and emoticons.
//!
//! In the lists, a middle dot stands between the words of one chunk.

use std::sync::LazyLock;

use foldhash::HashMap;

pub(super) const MAX_BYTES: usize = 20;
const CUT: char = '·';

/// Stems, and the endings that each of them takes. Each also occurs with no apostrophe.
const CONTRACTIONS: [(&str, &str); 8] = [
    ("i you he she it we they that this these those there", "'d 'd·'ve 'll 'll·'ve"),
    ("who what when where why how", "'d 'd·'ve 'll 'll·'ve 're 's 've"),
    ("you we they these those there", "'re 've"),
    ("he she it that this there", "'s"),
    ("i", "'m 'm·a 've"),
    ("ca could did do does had may might must need ought sha should wo would", "n't n't·'ve"),
    ("ai are dare has have is was were", "n't"),
    ("could might must not should would", "'ve"),
];
/// With no apostrophe, these are other words.
const NO_CONTRACTIONS: [&str; 8] = ["hell", "ill", "its", "shed", "shell", "well", "were", "whore"];
/// These, like the contractions, may begin with a capital.
const SPOKEN: &str = "can·not gon·na got·ta let·'s c'm·on how·'d·'y ma'am o'clock ol' doin' goin' \
    havin' lovin' nothin' nuthin' somethin'";
const OTHERS: &str = "y'·all y·all ' '' 's 'S ‘s ‘S 'd 'll 're 'em 'bout 'nuff 'cause 'Cause 'cos \
    'Cos 'coz 'Coz 'cuz 'Cuz and/or w/o C++ — °·C·. °·F·. °·K·. °·c·. °·f·. °·k·.";

/// Each of these keeps the point after it, as does every single letter in lower case.
const ABBREVIATIONS: [&str; 5] = [
    "Mr Mrs Ms Messrs Dr Prof Ph.D Jr St Mt Adm Gen Gov Rep Rev Sen Bros Co co Corp Inc Ltd",
    "a.m p.m e.g E.g E.G i.e I.e I.E vs v.s ä ö ü",
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec",
    "Ak Ala Ariz Ark Calif Colo Conn D.C Del Fla Ga Ia Id Ill Ind Kan Kans Ky La Mass Md Mich",
    "Minn Miss Mo Mont N.C N.D N.H N.J N.M N.Y Neb Nebr Nev Okla Ore Pa S.C Tenn Va Wash Wis",
];

/// Eyes, and the mouths that go with each.
const EMOTICONS: [(&str, &str); 8] = [
    (":", "( (( ((( () ) )) ))) * / 0 1 3 > D O P X ] o o) p x | } '( ') '-( '-)"),
    (":-", "( (( ((( ) )) ))) * / 0 3 > D O P X ] o p x | }"),
    (";", ") -) D -D _;"),
    ("=", "( ) / 3 D [ ] |"),
    ("8", ") -) -D"),
    ("(", ": ; = -: -; -8 o: *_*) ^_^) -_-) ._.) >_<)"),
    ("<", "3 33 333 /3 .<"),
    ("", "): )-: [: [-: [= ]= >:( >:o >.< >.> ^_^ ^__^ -_- -__- ._. @_@ o.O O.o o.o O.O"),
];

pub(super) struct Exceptions {
    /// The offsets at which each chunk is divided.
    cuts: HashMap<String, Vec<usize>>,
    /// Which [outlines](outline) they have. This spares nearly all other words a look-up.
    outlines: Box<[bool; OUTLINES]>,
}

const OUTLINES: usize = 1 << 15;

/// A hash of the length, and of the first, middle and last byte.
#[inline(always)]
fn outline(chunk: &[u8]) -> usize {
    let byte = |at: usize| chunk.get(at).copied().unwrap_or(0);
    let [last, middle] = [chunk.len().wrapping_sub(1), chunk.len() / 2].map(byte);
    let packed = u32::from_le_bytes([byte(0), middle, last, chunk.len() as u8]);
    (packed.wrapping_mul(0x9e37_79b1) >> (32 - OUTLINES.ilog2())) as usize
}

impl Exceptions {
    pub fn all() -> &'static Self {
        static ALL: LazyLock<Exceptions> = LazyLock::new(Exceptions::new);
        &ALL
    }

    fn new() -> Self {
        let mut all = Self { cuts: HashMap::default(), outlines: Box::new([false; _]) };
        for written in listed() {
            all.add(&written.replace('\'', "’"));
            all.add(&written);
        }
        all
    }

    fn add(&mut self, written: &str) {
        let (mut chunk, mut cuts) = (String::new(), Vec::new());
        for word in written.split(CUT) {
            cuts.extend((!chunk.is_empty()).then_some(chunk.len()));
            chunk += word;
        }
        assert!(chunk.len() <= MAX_BYTES);
        self.outlines[outline(chunk.as_bytes())] = true;
        self.cuts.insert(chunk, cuts);
    }

    #[inline(always)]
    pub fn may_have(&self, chunk: &str) -> bool {
        self.outlines[outline(chunk.as_bytes())]
    }

    /// Where `chunk` is divided, if it is an exception.
    #[inline]
    pub fn cuts(&self, chunk: &str) -> Option<&[usize]> {
        (self.may_have(chunk) && chunk.len() <= MAX_BYTES)
            .then(|| self.cuts.get(chunk))?
            .map(Vec::as_slice)
    }
}

fn listed() -> Vec<String> {
    let each_pair = |(starts, ends): (&'static str, &'static str)| {
        starts.split(' ').flat_map(move |start| ends.split(' ').map(move |end| (start, end)))
    };
    let mut all = Vec::from_iter(SPOKEN.split(' ').map(String::from));
    for (stem, ending) in CONTRACTIONS.into_iter().flat_map(each_pair) {
        let written = format!("{stem}{CUT}{ending}");
        if !NO_CONTRACTIONS.contains(&written.replace(['\'', CUT], "").as_str()) {
            all.push(written.replace('\'', ""));
        }
        all.push(written);
    }
    let with_capital = |word: &String| word[..1].to_uppercase() + &word[1..];
    all.extend(Vec::from_iter(all.iter().map(with_capital)));

    all.extend(OTHERS.split(' ').map(String::from));
    all.extend(
        ABBREVIATIONS.iter().flat_map(|list| list.split(' ')).map(|word| format!("{word}.")),
    );
    all.extend(('a'..='z').map(|letter| format!("{letter}.")));
    all.extend(
        EMOTICONS.into_iter().flat_map(each_pair).map(|(eyes, mouth)| [eyes, mouth].concat()),
    );
    for hour in 1..=12 {
        all.extend(["am", "a.m.", "pm", "p.m."].map(|half| format!("{hour}{CUT}{half}")));
    }
    all
}

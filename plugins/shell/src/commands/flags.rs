//! A command's flags, read as `getopt_long` reads them. A flag that the command does not list is an error.
//!
//! A list looks like `a|all n|lines= color=?`. The names of one flag are joined by `|`, and the code uses the first. `=`
//! takes a value, `==` takes two, `=*` takes all up to the next flag, and `=?` takes one if it is attached. The name `#`
//! stands for `-5`. A leading `+` ends the flags at the first operand, and `~` lets the first word lack its dash. With a
//! leading `!` the command reads its arguments itself.

use bstr::ByteSlice;

use crate::system::error::{Bytes, Result};

#[derive(Clone, Copy)]
pub struct Flag(&'static str);

pub fn listed(list: &'static str) -> impl Iterator<Item = Flag> {
    list.trim_start_matches(['+', '!', '~']).split_whitespace().map(Flag)
}

impl Flag {
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.0.trim_end_matches(['=', '?', '*']).split('|')
    }

    fn key(self) -> &'static str {
        self.names().next().unwrap_or_default()
    }
}

/// A line for each flag, such as `-n, --lines VALUE`.
pub fn describe(list: &'static str) -> String {
    let line = |flag: Flag| {
        let spell = |name: &str| match name {
            "#" => "-NUMBER".into(),
            _ if name.len() == 1 || list.starts_with('!') => format!("-{name}"),
            _ => format!("--{name}"),
        };
        let values =
            if flag.0.ends_with('?') { "[=VALUE]".into() } else { " VALUE".repeat(flag.0.matches('=').count()) };
        format!("  {}{values}\n", flag.names().map(spell).collect::<Vec<_>>().join(", "))
    };
    listed(list).map(line).collect()
}

#[derive(Default)]
pub struct Arguments {
    /// Each flag's first name and its value, in order. A flag with two values is there twice.
    pub flags: Vec<(&'static str, Bytes)>,
    pub operands: Vec<Bytes>,
    /// All of them, as they were given.
    pub words: Vec<Bytes>,
}

pub fn parse(list: &'static str, mut words: Vec<Bytes>) -> Result<Arguments> {
    if list.starts_with('!') {
        return Ok(Arguments { operands: words, ..Arguments::default() });
    }
    let find = |name: &[u8]| listed(list).find(|flag| flag.names().any(|own| own.as_bytes() == name));
    if list.starts_with('~') && words.first().is_some_and(|first| !first.starts_with(b"-")) {
        // In `tar cfz a b`, the values follow in the order of the letters.
        let mut at = 0;
        for letter in words.remove(0) {
            words.insert(at.min(words.len()), vec![b'-', letter]);
            at += 1 + usize::from(find(&[letter]).is_some_and(|flag| flag.0.ends_with('=')));
        }
    }
    let (mut parsed, mut words) =
        (Arguments { words: words.clone(), ..Arguments::default() }, words.into_iter().peekable());
    while let Some(word) = words.next() {
        let mut add = |flag: Flag, attached: Option<&[u8]>| -> Result {
            let count = if flag.0.ends_with('?') { 0 } else { flag.0.matches('=').count() };
            let mut values = Vec::from_iter(attached.map(Bytes::from));
            while values.len() < count {
                values.push(words.next().ok_or_else(|| format!("{} needs a value", word.as_bstr()))?);
            }
            values
                .extend(std::iter::from_fn(|| words.next_if(|next| flag.0.ends_with('*') && !next.starts_with(b"-"))));
            values.resize(values.len().max(1), Vec::new());
            parsed.flags.extend(values.into_iter().map(|value| (flag.key(), value)));
            Ok(())
        };
        match &word[..] {
            b"--" => break,
            [b'-', b'-', long @ ..] => {
                let (name, value) = long.split_once_str("=").map_or((long, None), |(name, value)| (name, Some(value)));
                let flag = find(name).filter(|flag| name.len() > 1 && (value.is_none() || flag.0.contains('=')));
                add(flag.ok_or_else(|| format!("unknown flag {}", word.as_bstr()))?, value)?;
            }
            [b'-', letters @ ..] if !letters.is_empty() => {
                let mut rest = letters;
                while !rest.is_empty() {
                    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
                    if let Some(flag) = find(b"#").filter(|_| digits > 0) {
                        add(flag, rest.split_off(..digits))?;
                        continue;
                    }
                    let letter = rest.split_off(..1).unwrap_or_default();
                    let flag = find(letter).ok_or_else(|| format!("unknown flag -{}", letter.as_bstr()))?;
                    add(flag, (flag.0.contains('=') && !rest.is_empty()).then(|| std::mem::take(&mut rest)))?;
                }
            }
            _ => {
                parsed.operands.push(word);
                if list.starts_with('+') {
                    break;
                }
            }
        }
    }
    parsed.operands.extend(words);
    Ok(parsed)
}

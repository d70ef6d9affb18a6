//! The values that Brave's web search takes. It refuses the whole request for any other.

use creel_sdk::Result;

const MAX_QUERY_CHARS: usize = 400;
const MAX_QUERY_WORDS: usize = 50;
const COUNTRIES: &str = "ALL AR AT AU BE BR CA CH CL CN DE DK ES FI FR GB GR HK ID IN IT JP KR MX MY NL NO NZ PH PL PT RU \
                         SA SE TR TW US ZA";
const LANGUAGES: &str = "ar bg bn ca cs da de el en en-gb es et eu fi fr gl gu he hi hr hu is it jp kn ko lt lv ml mr ms nb \
                         nl pa pl pt-br pt-pt ro ru sk sl sr sv ta te th tr uk vi zh-hans zh-hant";

pub fn check_query(query: &str) -> Result<()> {
    let words = query.split_whitespace().count();
    if words == 0 || words > MAX_QUERY_WORDS || query.chars().count() > MAX_QUERY_CHARS {
        let limits = format!("1 to {MAX_QUERY_WORDS} words and at most {MAX_QUERY_CHARS} characters");
        return Err(format!("Brave takes a query of {limits}").into());
    }
    Ok(())
}

pub fn country(code: &str) -> Result<String> {
    let code = code.to_uppercase();
    one_of(COUNTRIES, "country", if code == "UK" { "GB" } else { &code })
}

/// Brave's code for a language tag. Where Brave tells variants apart, the tag decides, and then the `country`.
pub fn language(tag: &str, country: Option<&str>) -> Result<String> {
    let tag = tag.to_lowercase();
    let mut subtags = tag.split(['-', '_']);
    let (language, own_variant) = (subtags.next().unwrap_or_default(), subtags.next());
    let variant = own_variant.or(country).unwrap_or_default().to_lowercase();
    let code = match (language, variant.as_str()) {
        ("zh", "hant" | "tw" | "hk" | "mo") => "zh-hant",
        ("zh", _) => "zh-hans",
        ("pt", "pt") => "pt-pt",
        ("pt", _) => "pt-br",
        ("en", _) if own_variant == Some("gb") => "en-gb",
        ("ja", _) => "jp",
        ("no", _) => "nb",
        _ => language,
    };
    one_of(LANGUAGES, "language", code)
}

fn one_of(codes: &str, parameter: &str, code: &str) -> Result<String> {
    if codes.split(' ').any(|known| known == code) {
        return Ok(code.into());
    }
    Err(format!("Brave has no {parameter} {code:?}; leave it out, or use one of: {codes}").into())
}

/// The `freshness` for these bounds, if there is one. Brave needs both ends.
pub fn date_range(after: Option<&str>, before: Option<&str>) -> Result<Option<String>> {
    if after.is_none() && before.is_none() {
        return Ok(None);
    }
    let (first, last) = (after.unwrap_or("1970-01-01"), before.unwrap_or("2999-12-31"));
    if let Some(wrong) = [first, last].into_iter().find(|date| !is_date(date)) {
        return Err(format!("{wrong:?} is not a date like 2026-01-31").into());
    }
    if first > last {
        return Err(format!("the range from {first} to {last} is empty; date_after must be the earlier date").into());
    }
    Ok(Some(format!("{first}to{last}")))
}

fn is_date(text: &str) -> bool {
    let numbers: Vec<u16> = text.split('-').filter_map(|number| number.parse().ok()).collect();
    let [year, month, day] = numbers[..] else { return false };
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days = match month {
        2 => 28 + u16::from(is_leap),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return false,
    };
    year <= 9999 && (1..=days).contains(&day) && text == format!("{year:04}-{month:02}-{day:02}")
}

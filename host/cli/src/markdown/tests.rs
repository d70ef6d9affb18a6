use super::*;

/// The rows, with the text arriving `step` characters at a time.
fn streamed(text: &str, width: usize, step: usize) -> Vec<Line> {
    let (mut markdown, mut rows) = (Markdown::new(false), Vec::new());
    for piece in text.chars().collect::<Vec<_>>().chunks(step) {
        rows.extend(markdown.push(&String::from_iter(piece), width));
        markdown.preview(width);
    }
    rows.extend(markdown.finish(width));
    rows
}

fn shown(text: &str, width: usize) -> String {
    let rows: Vec<_> = streamed(text, width, 1).iter().map(|row| row.to_string().trim_end().to_string()).collect();
    rows.join("\n")
}

#[test]
fn lists_and_quotes_wrap_below_their_own_text() {
    let text =
        "\n# Plan\r\n\r\n\r\n- one **two** three four\n  10. `a_b_c` and [docs](x.org)\n> quoted words that wrap\n\n";
    let wanted = "Plan\n\n• one two three\n  four\n  10. a_b_c and\n      docs (x.org)\n│ quoted words\n│ that wrap";
    assert_eq!(shown(text, 18), wanted);
}

#[test]
fn code_stays_as_it_was_written() {
    let text = "````md\n# not *a* | heading\n\n\n```\n````\n\n    __init__\n1. ```sh\n   a || b\n   ```\n> ```\n> *c*\n> ```\n*d*";
    assert_eq!(shown(text, 10), "md\n# not *a* | heading\n\n\n```\n\n    __init__\n1. sh\n   a || b\n  *c*\nd");
    assert_eq!(shown("Vec<String> a | b\n2 * 3 * 4\n[1]: x.org", 40), "Vec<String> a | b\n2 * 3 * 4\n[1]: x.org");
}

#[test]
fn a_table_is_aligned_by_columns_and_loses_no_cell_at_any_width() {
    let text = "| 名称 | n |\n|---|--:|\n| `a|b` and more words | 10 |\n| - | 7 | extra |\nafter";
    let wide = "名称               │  n │\n───────────────────┼────┼──────\na|b and more words │ 10 │\n-                  │  7 │ extra\nafter";
    assert_eq!(shown(text, 40), wide);
    assert!(shown(text, 23).contains("a|b and    │ 10 │\nmore words │    │\n"), "{}", shown(text, 23));
    assert_eq!(shown(text, 14), "名称: a|b and\nmore words\nn: 10\n\n名称: -\nn: 7\nextra\nafter");
}

#[test]
fn any_text_gives_the_same_rows_however_it_is_split_and_none_holds_a_control_character() {
    let parts =
        ["\n", "\n", " ", "    ", "\t", "\r", "\x1b[2J", "&#27;", "&#10;", "|", "|-|", "```", "`", "> ", "- ", "1. "];
    let parts =
        [&parts[..], &["# ", "*", "**", "[", "](", ")", "<", ">", "\\", "你", "é", "\u{3000}", "word"]].concat();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let text: String = (0..30).map(|_| parts[random.usize(..parts.len())]).collect();
        let width = random.usize(..30);
        let rows = streamed(&text, width, 1000);
        assert_eq!(streamed(&text, width, 7), rows, "{text:?}");
        let printed: String = rows.iter().map(Line::to_string).collect();
        assert!(!printed.contains(char::is_control), "{text:?}");
    }
}

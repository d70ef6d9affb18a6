//! Reads what stands in `[[ … ]]`.

use super::cursor::Cursor;
use super::tree::{BINARY_TESTS, Condition, UNARY_TESTS, bare};
use super::words::{self, Place, skip_lines};
use crate::system::error::Result;

pub fn read(cursor: &mut Cursor<'_>) -> Result<Condition> {
    let mut alternatives = Vec::new();
    while alternatives.is_empty() || cursor.eat("||") {
        let mut all = Vec::new();
        while all.is_empty() || cursor.eat("&&") {
            all.push(cursor.nested(term)?);
            skip_lines(cursor)?;
        }
        alternatives.push(Condition::All(all));
    }
    Ok(Condition::Any(alternatives))
}

fn term(cursor: &mut Cursor<'_>) -> Result<Condition> {
    skip_lines(cursor)?;
    if cursor.eat_keyword("!") {
        return Ok(Condition::Not(Box::new(cursor.nested(term)?)));
    }
    if cursor.eat("(") {
        let inner = read(cursor)?;
        return cursor.expect(")").map(|()| inner);
    }
    let left = words::required(cursor)?;
    cursor.skip_blanks();
    let operator =
        cursor.eat_any(&["<", ">"]).or_else(|| BINARY_TESTS.into_iter().find(|test| cursor.eat_keyword(test)));
    cursor.skip_blanks();
    Ok(match (operator, bare(&left)) {
        (Some("=~"), _) => Condition::Binary(left, "=~", words::read(cursor, Place::Regex)?),
        (Some(operator), _) => Condition::Binary(left, operator, words::required(cursor)?),
        (None, Some([b'-', test])) if UNARY_TESTS.contains(test) => Condition::Unary(*test, words::required(cursor)?),
        (None, _) => Condition::Unary(b'n', left),
    })
}

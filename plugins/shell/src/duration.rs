//! Lengths of time, as `sleep` and `timeout` take them.

/// The seconds in a time such as `1.5` or `2m`.
pub fn duration(text: &str) -> Option<f64> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];
    let with_unit = units.into_iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, seconds) = with_unit.unwrap_or((text, 1.0));
    number.parse::<f64>().ok().filter(|number| *number >= 0.0).map(|number| number * seconds)
}

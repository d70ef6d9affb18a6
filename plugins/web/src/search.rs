use creel_sdk::schemars::JsonSchema;
use creel_sdk::{Result, Value, http, json};
use serde::Deserialize;

use crate::brave;
use crate::user_agent::USER_AGENT;

const SET_UP: &str = "web_search is not set up: add tools.web.search to the config, with provider \"brave\" and an apiKey, or \"searxng\" and a baseUrl";

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(crate = "creel_sdk::schemars")]
pub enum Freshness {
    Day,
    Week,
    Month,
    Year,
}

/// Search the web. Dates are YYYY-MM-DD; country is like US, language like en or zh-TW.
#[creel_sdk::tool]
pub fn web_search(
    query: String,
    #[schemars(range(min = 1, max = 10))] count: Option<usize>,
    country: Option<String>,
    language: Option<String>,
    freshness: Option<Freshness>,
    date_after: Option<String>,
    date_before: Option<String>,
) -> Result<Value> {
    let settings = creel_sdk::context().config;
    let endpoint = settings["endpoint"].as_str().ok_or(SET_UP)?;
    let (count, is_brave) = (count.unwrap_or(5), settings["provider"] == "brave");
    let period = freshness.map(|freshness| ["day", "week", "month", "year"][freshness as usize]);
    let dated = date_after.is_some() || date_before.is_some();
    if dated && (period.is_some() || !is_brave) {
        return Err("date_after and date_before work only with Brave, and not beside freshness".into());
    }
    let parameters = if is_brave {
        brave::check_query(&query)?;
        let freshness = match period {
            Some(period) => Some(format!("p{}", &period[..1])),
            None => brave::date_range(date_after.as_deref(), date_before.as_deref())?,
        };
        let country = country.as_deref().map(brave::country).transpose()?;
        let language = language.map(|tag| brave::language(&tag, country.as_deref())).transpose()?;
        vec![
            ("count", Some(count.to_string())),
            ("text_decorations", Some("false".into())),
            ("country", country),
            ("search_lang", language),
            ("freshness", freshness),
        ]
    } else {
        let language = match (language, country) {
            (Some(tag), Some(country)) => {
                let language = tag.split('-').next().unwrap_or_default();
                Some(format!("{language}-{}", country.to_uppercase()))
            }
            (None, Some(_)) => return Err("SearXNG takes a country only beside a language".into()),
            (language, None) => language,
        };
        vec![("format", Some("json".into())), ("language", language), ("time_range", period.map(Into::into))]
    };
    let request =
        http::get(endpoint).header("user-agent", USER_AGENT).header("accept", "application/json").query("q", query);
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let response = given.fold(request, |request, (name, value)| request.query(name, value)).send()?;
    if response.status == 403 && !is_brave {
        return Err("SearXNG answered 403; add json to search.formats in its settings.yml".into());
    }
    let found: Value = response.ok()?.json()?;
    let (results, snippet) =
        if is_brave { (&found["web"]["results"], "description") } else { (&found["results"], "content") };
    let results = results.as_array().into_iter().flatten().take(count);
    Ok(
        json!({ "results": results.map(|hit| json!({ "title": hit["title"], "url": hit["url"], "snippet": hit[snippet] })).collect::<Vec<_>>() }),
    )
}

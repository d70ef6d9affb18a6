//! One event on each line. The assembled text is as long as what was streamed.
#![no_main]

use creel_core::Reply;
use creel_core::config::Api;
use creel_models::{Assembler, Delta};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for api in [Api::Chat, Api::Responses, Api::Anthropic] {
        let (mut assembler, mut streamed) = (Assembler::new(api, false), 0);
        let mut sink = |delta: Delta<'_>| streamed += if let Delta::Text(text) = delta { text.len() } else { 0 };
        let is_sound = text.lines().all(|data| assembler.has_ended() || assembler.push(data, &mut sink).is_ok());
        if let (true, Ok((parts, _))) = (is_sound, assembler.finish()) {
            let assembled = Reply { parts, ..Reply::default() }.text().len();
            // In the Responses API the last event has the last word.
            assert!(assembled == streamed || api == Api::Responses);
        }
    }
});

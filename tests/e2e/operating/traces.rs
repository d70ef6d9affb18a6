//! Spans, as the official OpenTelemetry packages decode them.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";
const TREE: &str = "\
request
  invoke_agent main
    chat big
    execute_tool sessions_spawn
      invoke_agent main
        chat big
        execute_tool (unknown): refused
        chat big
    chat big
  invoke_agent main
    chat big
";

fn accepted() -> Response {
    Response::new(200, "application/x-protobuf", "")
}

fn traced(model: &Model, collector: &Server) -> World {
    let mut world = World::with(model);
    world.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url()));
    world
}

fn spans(world: &World, collector: &Server) -> Vec<Value> {
    let [python, script] = python("decode_spans.py");
    let mut decoder = Running::of(world.command(&python).arg(script));
    for request in collector.requests.with(std::mem::take) {
        assert_eq!((&*request.path, &*request.headers["content-type"]), ("/v1/traces", "application/x-protobuf"));
        decoder.send(&request.bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    }
    let mut spans = decoder.finish().json().as_array().unwrap().clone();
    spans.sort_by_key(|span| span["start"].as_u64());
    spans
}

/// Asserts that `spans` are one tree of one trace, whose root has this `parent`, and draws it.
#[track_caller]
fn tree(spans: &[Value], parent: &str) -> String {
    fn draw(spans: &[Value], parent: &str, indent: &str) -> String {
        let with_children = |span: &Value| {
            let error = span["attributes"]["error.type"].as_str().map(|kind| format!(": {kind}")).unwrap_or_default();
            assert_eq!(span["failed"], !error.is_empty());
            let below = draw(spans, span["id"].as_str().unwrap(), &format!("{indent}  "));
            format!("{indent}{}{error}\n{below}", span["name"].as_str().unwrap())
        };
        spans.iter().filter(|span| span["parent"] == parent).map(with_children).collect()
    }
    let drawn = draw(spans, parent, "");
    assert!(spans.iter().all(|span| span["trace"] == spans[0]["trace"]), "{spans:#?}");
    assert_eq!(drawn.lines().count(), spans.len(), "{drawn}{spans:#?}");
    drawn
}

/// `main` spawns a child, which calls a tool that does not exist. The child's last request gets `last`.
fn family(last: impl Fn() -> Answer + Send + Sync + 'static) -> Model {
    Model::start(move |seen| match (seen.task(), seen.step()) {
        ("private task", 0) => call("private_tool", json!({})),
        ("private task", _) => last(),
        (_, 0) => spawn([json!({ "task": "private task", "label": "private label" })]),
        _ => say("private reply"),
    })
}

fn stalling_once() -> impl Fn() -> Answer + Send + Sync {
    let count = AtomicUsize::new(0);
    move || if count.fetch_add(1, Ordering::SeqCst) == 0 { stall() } else { say("private result") }
}

fn wait_until_main_waits(world: &World, model: &Model) {
    model.wait_for("private task", 1);
    eventually(|| world.status("agent:main:main") == "waiting");
}

#[test]
fn a_tree_of_subagents_is_one_trace_with_usage_and_errors_and_no_content() {
    let (model, collector) = (family(|| say("private result")), Server::start(|_| accepted()));
    let mut world = traced(&model, &collector);
    world.env.push(("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc, team = a".into()));
    world.env.push(("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip".into()));
    world.env.push(("OTEL_RESOURCE_ATTRIBUTES", "service.name=overruled,region=a%2Cb".into()));
    world.env.push(("OTEL_SERVICE_NAME", "agents".into()));
    assert!(!world.run("private message").ends(0, &[]).err.contains("spans"));
    let headers = collector.last().headers;
    assert_eq!(["authorization", "team", "content-encoding"].map(|name| &*headers[name]), ["Bearer abc", "a", "gzip"]);

    let spans = spans(&world, &collector);
    assert_eq!(tree(&spans, ""), TREE);
    assert!(!json!(spans).to_string().contains("private"), "{spans:#?}");
    let (root, chat) = (&spans[0], spans.iter().find(|span| span["name"] == "chat big").unwrap());
    assert_eq!((&root["resource"]["service.name"], &root["resource"]["region"]), (&json!("agents"), &json!("a,b")));
    assert_eq!(root["attributes"]["creel.usage.input_tokens"], 500);
    let expected = json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": root["attributes"]["gen_ai.conversation.id"],
        "gen_ai.provider.name": "mock",
        "gen_ai.request.model": "big",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "creel.usage.usd": 0.12,
        "gen_ai.response.finish_reasons": ["tool_call"],
    });
    assert_eq!((&chat["kind"], &chat["attributes"]), (&json!("SPAN_KIND_CLIENT"), &expected));
}

#[test]
fn a_tree_that_a_second_process_resumes_is_still_one_tree_under_its_caller() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (model, collector) = (family(stalling_once()), Server::start(|_| accepted()));
        let mut world = traced(&model, &collector);
        if signal == Signal::KILL {
            world.env.push(("OTEL_BSP_SCHEDULE_DELAY", "0".into()));
        }
        let mut gateway = Gateway::start(&world);
        let traceparent = format!("00-{TRACE}-{CALLER}-01");
        gateway.ask("/api/sessions/main/messages", &[("traceparent", &traceparent)], r#"{"message":"go"}"#).json(200);
        wait_until_main_waits(&world, &model);
        if signal == Signal::KILL {
            let count = |all: &Vec<server::Request>| {
                all.iter()
                    .map(|sent| String::from_utf8_lossy(&sent.bytes).matches("gen_ai.operation").count())
                    .sum::<usize>()
            };
            collector.requests.wait(|all| count(all) == 6);
        }
        gateway.process.signal(signal);
        gateway.process.child().wait().unwrap();
        world.creel(&["resume"]).ok();

        let spans = spans(&world, &collector);
        assert_eq!((tree(&spans, CALLER), &spans[0]["trace"]), (TREE.into(), &json!(TRACE)));
        // The root, and the turn that was resumed, began in the first process and were sent by the second.
        let process = |span: &Value| span["resource"]["service.instance.id"].clone();
        let unknown = spans.iter().position(|span| span["name"] == "execute_tool (unknown)").unwrap();
        let resumed = spans.iter().position(|span| span["id"] == spans[unknown]["parent"]).unwrap();
        assert!(spans[0]["name"] == "request" && resumed < unknown);
        assert!(process(&spans[0]) == process(&spans[resumed]) && process(&spans[0]) != process(&spans[unknown]));
    }
}

#[test]
fn with_no_caller_both_processes_arrive_at_the_same_trace() {
    let (model, collector) = (family(stalling_once()), Server::start(|_| accepted()));
    let world = traced(&model, &collector);
    let run = world.start(&["run", "go"]);
    wait_until_main_waits(&world, &model);
    run.signal(Signal::TERM);
    run.finish().ends(143, &[]);
    world.creel(&["resume"]).ok();
    assert_eq!(tree(&spans(&world, &collector), ""), TREE);
}

#[test]
fn a_stop_from_another_process_ends_each_open_span_once() {
    let (model, collector) = (family(stall), Server::start(|_| accepted()));
    let world = traced(&model, &collector);
    let run = world.start(&["run", "go"]);
    wait_until_main_waits(&world, &model);
    world.creel(&["sessions", "stop", "main"]).ok();
    run.finish().ends(1, &[]);
    let expected = "\
request: cancelled
  invoke_agent main
    chat big
    execute_tool sessions_spawn
      invoke_agent main: stopped
        chat big
        execute_tool (unknown): refused
        chat big: stopped
    chat big
";
    assert_eq!(tree(&spans(&world, &collector), ""), expected);
}

#[test]
fn content_comes_only_when_asked_for_and_then_with_no_secret() {
    let refusal = || {
        Response::new(
            401,
            "application/json",
            json!({ "error": { "message": format!("private cause {PROVIDER_KEY}") } }).to_string(),
        )
    };
    let model = Model::start(move |seen| match seen.step() {
        0 => call("session_status", json!({ "sessionKey": PROVIDER_KEY })),
        _ => Answer::Raw(refusal().off_spec()),
    });
    let collector = Server::start(|_| accepted());
    let mut world = traced(&model, &collector);
    world.run("private message").ends(1, &[]);
    let without = spans(&world, &collector);
    holds(&tree(&without, ""), &["request: failed\n  invoke_agent main: failed\n", "chat big: authentication\n"]);
    assert!(!json!(without).to_string().contains("private"));

    world.env.push(("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true".into()));
    world.creel(&["run", "--session", "other", "private message"]).ends(1, &[]);
    let with = spans(&world, &collector);
    let parsed = |name: &str| with[2]["attributes"][name].as_str().unwrap().parse::<Value>().unwrap();
    let (input, output) = (parsed("gen_ai.input.messages"), parsed("gen_ai.output.messages"));
    assert_eq!(input, json!([{ "role": "user", "parts": [{ "type": "text", "content": "private message" }] }]));
    assert_eq!(output[0]["parts"][0]["arguments"], json!({ "sessionKey": "[secret]" }));
    holds(with[3]["attributes"]["gen_ai.tool.call.arguments"].as_str().unwrap(), &["[secret]"]);
    holds(with[4]["message"].as_str().unwrap(), &["private cause"]);
    assert!(!json!(with).to_string().contains(PROVIDER_KEY));
}

#[test]
fn a_callers_choice_of_sampling_holds_unless_propagation_is_off() {
    let (model, collector) = (Model::start(obedient), Server::start(|_| accepted()));
    let mut world = traced(&model, &collector);
    world.env.push(("TRACEPARENT", format!("00-{TRACE}-{CALLER}-00")));
    world.run("hello").ok();
    assert_eq!(collector.connections(), 0);
    world.env.push(("OTEL_PROPAGATORS", "none".into()));
    world.run("hello").ok();
    assert_eq!(tree(&spans(&world, &collector), ""), "request\n  invoke_agent main\n    chat big\n");
}

#[test]
fn a_collector_that_hangs_holds_up_no_turn_and_its_loss_is_told() {
    let (release, model) = (Latch::default(), Model::start(obedient));
    let held = release.clone();
    let collector = Server::start(move |_| {
        held.pass();
        accepted()
    });
    let mut world = traced(&model, &collector);
    world.env.extend(
        [("OTEL_BSP_MAX_QUEUE_SIZE", "1"), ("OTEL_EXPORTER_OTLP_TIMEOUT", "0")]
            .map(|(name, value)| (name, value.into())),
    );
    let calls = Value::Array(vec![json!(["agents_list", {}]); 5]).to_string();
    world.run(&calls).ends(0, &["(end)", "the last spans may be lost"]);
    release.open();
}

#[test]
fn a_collector_over_tls_that_is_busy_at_first_gets_the_spans_and_one_that_refuses_is_named() {
    let (model, count) = (Model::start(obedient), AtomicUsize::new(0));
    let collector = Server::start_tls("127.0.0.1", move |_| {
        let status = [503, 200].get(count.fetch_add(1, Ordering::SeqCst)).copied().unwrap_or(401);
        Response::new(status, "application/x-protobuf", "")
    });
    let mut world = World::with(&model);
    world.write("authority.pem", server::tls::authority_pem());
    world.env.push(("OTEL_EXPORTER_OTLP_CERTIFICATE", world.host("authority.pem")));
    world
        .env
        .push(("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("https://127.0.0.1:{}/in?key=private", collector.port)));
    world.env.push(("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1".into()));
    let gateway = Gateway::start(&world);
    gateway.get(&gateway.send("main", "hello"));
    gateway.wait_for_log("were lost: it answered 401", 1);
    collector.requests.with(|all| assert_eq!(all[0].bytes, all[1].bytes));
    assert!(!gateway.log.with(|log| log.contains("private")));
}

#[test]
fn a_setting_that_cannot_be_honoured_stops_only_the_commands_that_would_trace() {
    let (model, collector) = (Model::start(obedient), Server::start(|_| accepted()));
    let mut world = traced(&model, &collector);
    world.env.push(("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc".into()));
    world.run("hello").ends(2, &["OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf"]);
    world.creel(&["check"]).ends(2, &["OTEL_EXPORTER_OTLP_PROTOCOL"]);
    assert!(world.sessions().is_empty());
}

//! `creel usage`.

use crate::support::*;

#[test]
fn usage_is_summed_by_day_agent_and_model_and_its_csv_holds_no_formula() {
    let model = Model::start(obedient);
    let world = World::with(&model).defaults(json!({ "userTimezone": "Asia/Tokyo" }));
    world.run("hello").ok();
    world.creel(&["run", "--model", "mock/small", "hello"]).ok();
    world.creel(&["sessions", "delete", "main"]).ok();
    let of = |model, cost| json!({ "model": model, "tokenUsage": { "input": 100, "output": 10, "total": 110, "estimatedCost": cost } });
    assert_eq!(
        world.creel(&["usage", "--by", "model", "--json"]).json(),
        json!([of("mock/big", 0.12), of("mock/small", 0.0)])
    );
    world.creel(&["usage"]).ends(0, &["In all: 200 in, 20 out, $0.1200", "count as free: mock/small"]);

    // The first is at 23:45 on 1 January 2020 in Tokyo, and the others are a quarter of an hour later.
    let rows = r#"(1577889900000, 'a', 'm', 1, 2, 0.5), (1577890800000, 'a', 'm', 3, 4, 0.25),
                  (1577890800000, 'b', '=1+1,"x";@y' || char(10), 5, 6, 0.000001)"#;
    world.store().execute(&format!("INSERT INTO spending VALUES {rows}"), ()).unwrap();
    let csv = |by| world.creel(&["usage", "--until", "2020-01-02", "--days", "2", "--csv", "--by", by]).ok();
    let expected = r#"day,agent,model,input_tokens,output_tokens,usd
2020-01-01,a,m,1,2,0.500000
2020-01-02,a,m,3,4,0.250000
2020-01-02,b,"'=1+1,""x"";'@y\n",5,6,0.000001
"#;
    assert_eq!(csv("day,agent,model"), expected);
    assert_eq!(csv("agent"), "agent,input_tokens,output_tokens,usd\na,4,6,0.750000\nb,5,6,0.000001\n");
    world.creel(&["usage", "--days", "0"]).ends(2, &["from 1 to 3660"]);
}

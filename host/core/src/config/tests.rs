use std::path::Path;

use super::*;

fn parse(text: &str) -> Result<Config, ConfigError> {
    Config::parse(Home::new("/home".into(), "/home".into()), Path::new("/etc/creel.json5"), text)
}

fn error(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn an_empty_config_has_one_agent() {
    for text in ["", "// nothing yet\n", "{}", "{ agents: { list: [] } }"] {
        let config = parse(text).unwrap();
        assert_eq!(
            (config.agents.len(), config.default_agent().workspace.to_str()),
            (1, Some("/home/workspaces/main"))
        );
    }
}

#[test]
fn an_unknown_key_names_file_line_and_the_nearest_key() {
    assert_eq!(
        error("{\r\n agents: { list: [\r\n  { id: 'a',\r\n    permisions: [] } ] } }"),
        "/etc/creel.json5:4: agents.list[0].permisions: unknown key `permisions`; the nearest valid key is `permissions`"
    );
}

#[test]
fn a_wrong_type_names_file_line_and_key() {
    assert_eq!(
        error("{ agents: { defaults: {\n subagents: { maxConcurrent: 'many' } } } }"),
        "/etc/creel.json5:2: agents.defaults.subagents.maxConcurrent: invalid type: string \"many\", expected a whole number, not negative"
    );
}

#[test]
fn settings_that_could_not_be_enforced_are_rejected() {
    for (agent, complaint) in [
        ("permissions: []", "would admit every tool"),
        ("permissions: ['read'], tools: { allow: ['write'] }", "give one of them"),
        ("grants: { secrets: ['gone'] }", "there is no secret `gone`"),
        ("grants: { net: ['example.org'] }", "https://*.example.org"),
        ("grants: { hide: ['['] }", "**/.env"),
        ("grants: { fs: [{ host: '/a', guest: '/workspace' }] }", "is taken"),
        ("grants: { limits: { memoryMb: 0 } }", "must be from 1 to 4096"),
        ("subagents: { allowAgents: ['ghost'] }", "the agents are a"),
        ("model: 'nowhere/x'", "openai/<model>"),
        ("workspace: '/home/plugins'", "its own state"),
        ("workspace: '${CREEL_TEST_UNSET}'", "CREEL_TEST_UNSET is not set"),
        ("name: 'x', name: 'y'", "given twice"),
    ] {
        let message = error(&format!("{{ agents: {{ list: [{{ id: 'a', {agent} }}] }} }}"));
        assert!(message.contains(complaint), "{agent}: {message}");
    }
}

#[test]
fn a_channels_mistakes_are_named_by_their_key() {
    for (keys, complaint) in [
        ("groupAllowFrom: ['ou_1']", "channels.feishu.groupAllowFrom: on Feishu it names groups"),
        ("dmPolcy: 'open'", "channels.feishu.dmPolcy: unknown key"),
    ] {
        let message = error(&format!("{{ channels: {{ feishu: {{ appId: 'a', {keys} }} }} }}"));
        assert!(message.contains(complaint), "{message}");
    }
}

#[test]
fn an_error_never_quotes_a_secret() {
    assert!(!error("{ secrets: { github: 'ghp_0123456789' } }").contains("ghp_"));
}

#[test]
fn a_missing_key_variable_fails_only_when_it_is_needed() {
    let config =
        parse("{ models: { providers: { lab: { baseUrl: 'http://a.example', apiKey: '${CREEL_TEST_UNSET}' } } } }")
            .unwrap();
    let key = config.providers["lab"].api_key.as_ref().unwrap();
    assert_eq!(key.reveal().unwrap_err(), "the environment variable CREEL_TEST_UNSET is not set");
}

#[test]
fn paths_are_relative_to_the_config_and_default_grants_stay() {
    let config = parse(
        "{ agents: { defaults: { grants: { hide: ['.env'] } },
           entries: { a: {}, main: { workspace: '../srv/$${x}', grants: { hide: ['*.pem'] } } } } }",
    )
    .unwrap();
    let main = config.default_agent();
    assert_eq!((main.id.as_str(), main.workspace.to_str(), main.grants.hide.len()), ("main", Some("/srv/${x}"), 2));
}

#[test]
fn deep_nesting_is_refused() {
    let text = format!("{{ plugins: {{ entries: {{ a: {{ config: {}{} }} }} }} }}", "[".repeat(100), "]".repeat(100));
    assert!(error(&text).contains("at most 32 deep"));
}

#[test]
fn an_agents_heartbeat_keeps_the_default_zone_and_may_go_to_nobody() {
    let config = parse(
        "{ channels: { telegram: { allowFrom: [1] } }, agents: {
           defaults: { heartbeat: { target: 'telegram', to: '1', activeHours: { start: '08:00', end: '20:00', timezone: 'Asia/Tokyo' } } },
           list: [{ id: 'a', heartbeat: { target: 'none', activeHours: { start: '09:00', end: '10:00' } } }] } }",
    )
    .unwrap();
    let job = config.jobs.values().next().unwrap();
    assert_eq!(job.active_hours.as_ref().unwrap().timezone.as_deref(), Some("Asia/Tokyo"));
    assert!(matches!(job.delivery, crate::schedule::Delivery::None));
}

#[test]
fn a_plugins_settings_reach_it_in_any_letter_case_and_twins_are_refused() {
    let config = parse("{ plugins: { entries: { Words: { config: 1 } } } }").unwrap();
    assert_eq!(config.plugins.entries["words"].config, 1);
    assert!(error("{ plugins: { entries: { Words: {}, words: {} } } }").contains("merge the two"));
}

#[test]
fn nothing_is_sent_to_a_group_that_the_channel_switches_off_or_only_the_channel_lists() {
    let config = parse(
        "{ channels: { telegram: { groups: { '-5': { enabled: false }, '-6': {} },
           accounts: { a: { groups: { '-5': { requireMention: true }, '-7': {} } } } } } }",
    )
    .unwrap();
    let reaches = |to: &str| {
        let destination = crate::schedule::Destination { channel: None, to: Some(to.into()), account_id: None };
        config.channels.find(&destination).is_ok()
    };
    assert_eq!(["-5", "-6", "-7"].map(reaches), [false, false, true]);
}

/// An editor of a new file that holds `text`.
fn editor(text: &str) -> (tempfile::TempDir, PathBuf, Editor) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::new(folder.path().into(), folder.path().into());
    let file = home.config();
    create(&file, text).unwrap();
    let editor = Editor::open(home, &file).unwrap();
    (folder, file, editor)
}

#[test]
fn an_edit_does_not_overwrite_what_a_text_editor_saved_meanwhile() {
    let (_folder, file, editor) = editor("{}");
    editor.grant(&AgentId::main(), &Grant::Tool("exec".into())).unwrap();
    std::fs::write(&file, "{ tools: { deny: ['exec'] } }").unwrap();
    assert!(editor.save().unwrap_err().message.contains("try again"));
    assert_eq!(std::fs::read_to_string(file).unwrap(), "{ tools: { deny: ['exec'] } }");
}

#[test]
fn secrets_whose_names_differ_in_letter_case_are_granted_apart() {
    let secret = "{ value: 'v', sendTo: 'https://a.example', header: 'K' }";
    let (_folder, _, editor) = editor(&format!("{{ secrets: {{ key: {secret}, KEY: {secret} }} }}"));
    let secret = |name: &str| SecretGrant { name: name.into(), plugin: None };
    for name in ["key", "KEY"] {
        assert!(editor.grant(&AgentId::main(), &Grant::Secret(secret(name))).unwrap());
    }
    editor.revoke(&AgentId::main(), &Grant::Secret(secret("key"))).unwrap();
    assert_eq!(editor.save().unwrap().default_agent().grants.secrets, [secret("KEY")]);
}

#[test]
fn a_program_is_granted_once_however_its_path_is_spelt_and_comments_stay() {
    let text = "{ agents: { list: [{ id: 'main', grants: { programs: [\n// builds\n'/usr//bin/make',\n'git'] } }] } }";
    let (_folder, file, editor) = editor(text);
    let program = |name: &str| Grant::Program(name.to_string().try_into().unwrap());
    assert!(!editor.grant(&AgentId::main(), &program("/usr/bin/make")).unwrap());
    assert!(editor.grant(&AgentId::main(), &program("/opt/${odd}")).unwrap());
    editor.revoke(&AgentId::main(), &program("git")).unwrap();
    assert_eq!(
        crate::text::listed(&editor.save().unwrap().default_agent().grants.programs),
        "/usr/bin/make, /opt/${odd}"
    );
    assert!(std::fs::read_to_string(file).unwrap().contains("// builds"));
}

#[test]
fn a_secret_in_grants_env_is_masked_and_named_wherever_it_stands() {
    let grants = "{ env: { DB_PASSWORD: 'opensesame', PATH: '~/bin:/usr/bin', RUST_LOG: 'creel=debug' } }";
    for (agents, place) in [
        (format!("defaults: {{ grants: {grants} }}"), "agents.defaults"),
        (format!("list: [{{ id: 'a', grants: {grants} }}]"), "agents.list[0]"),
        (format!("entries: {{ a: {{ grants: {grants} }} }}"), "agents.entries.a"),
    ] {
        let config = parse(&format!("{{ agents: {{ {agents} }} }}")).unwrap();
        assert_eq!(config.secrets_shown_to_programs(), [format!("{place}.grants.env.DB_PASSWORD")]);
        let masked = config.mask().masked("opensesame creel=debug");
        assert!(!masked.contains("opensesame") && masked.contains("creel=debug"), "{masked}");
    }
}

use super::*;

#[track_caller]
fn refused(text: String, words: &str) {
    assert_refused(Trust::Operator, &text, words);
}

#[test]
fn a_slip_names_its_line_and_the_nearest_option() {
    refused(format!("{FILE_INPUT}out_of_order = '5s' #!"), "did you mean `out-of-order`?");
    refused(format!("{FILE_INPUT}[[ouput]] #!"), "did you mean `output`?");
    refused(format!("\ndelivery = 'eventtime' #!\n{FILE_INPUT}"), "did you mean `event-time`?");
    refused(format!("{FILE_INPUT}delivery = 'arrival' #!"), "move it above the first [table]");
    refused(format!("{FILE_INPUT}timezone = 'Asia/Shanghia' #!"), "\"Asia/Shanghai\"");
    refused(format!("{FILE_INPUT}out-of-order = 5 #!"), "must be a duration such as \"30s\", not an integer");
    refused(format!("{FILE_INPUT}out-of-order = 5s #!"), "not valid TOML");
    refused(FILE_INPUT.replace("[[input]]", "\n[input] #!"), "write [[input]]");
    refused(format!("{FILE_INPUT}[[input]] #!\nname = 'b'\nfile = 'b'\nkey = 'k'"), "needs `timestamp`");
    refused(String::new(), "the job has no input");
}

#[test]
fn values_out_of_range_are_refused() {
    for (option, words) in [
        ("shards = 0", "from 1 to 1024"),
        ("shards = 99999999999999999999", "from 1 to 1024"),
        ("memory = '0MiB'", "from 1MiB"),
        ("commit-interval = '0s'", "at least 1ms"),
        ("probation = '-1s'", "cannot be negative"),
        ("probation = '99999999999999999d'", "too long"),
        ("limits.row-size = '9MiB'", "to 8MiB"),
        ("name = '../up'", "cannot name a job"),
        ("name = 'a.mortise-state'", "internal topics"),
        ("plugin.config.x = nan", "finite"),
        ("savepoints.location = 'ftp://x'", "must be a folder"),
    ] {
        refused(format!("\n{option} #!\n{FILE_INPUT}"), words);
    }
}

#[test]
fn an_option_that_does_not_apply_is_refused() {
    for option in ["start = 'latest'", "max-future = '1h'", "separator = ';'", "version = 'v'"] {
        refused(format!("{FILE_INPUT}{option} #!"), "applies only to");
    }
    refused(format!("{FILE_INPUT}topic = 'a' #!"), "cannot go with `file`");
    refused(format!("\ncluster = true #!\n{FILE_INPUT}"), "to be a topic");
    refused(format!("{KAFKA}{TOPIC_INPUT}timezone = 'UTC' #!"), "where `timestamp` names a field");
    refused(format!("{KAFKA}{TOPIC_INPUT}format = 'csv' #!"), "only for a file");
}

#[test]
fn a_join_that_contradicts_itself_is_refused() {
    for (options, words) in [
        ("kind = 'temporal'\nttl = '1s' #!", "does not apply to kind = \"temporal\""),
        ("kind = 'temporal'\ntype = 'full' #!", "\"inner\" or \"left\""),
        ("kind = 'interval'\nlower = '2s'\nupper = '1s' #!", "nothing can match"),
        ("kind = 'window'\nwindow = 'session'\nsize = '1s' #!", "does not apply to window = \"session\""),
        ("kind = 'window'\nwindow = 'sliding'\nsize = '1d'\nslide = '1ms' #!", "windows; lengthen it"),
    ] {
        refused(format!("{}[join]\n{options}", two_files()), words);
    }
    refused(format!("{FILE_INPUT}[join]\nkind = 'regular' #!"), "exactly two inputs, and the job has 1");
}

#[test]
fn an_output_cannot_overwrite_what_the_job_uses() {
    let output = |name: &str, to: &str| format!("[[output]]\nname = '{name}'\n{to}\n");
    refused(format!("{FILE_INPUT}{}", output("main", "file = 'x/../a.jsonl' #!")), "already read by `a`");
    refused(format!("{FILE_INPUT}{}", output("main", "file = 'job.toml' #!")), "already the job file");
    refused(
        format!("{FILE_INPUT}{}{}", output("main", "file = 'o'"), output("late", "file = './o' #!")),
        "written by `main`",
    );
    refused(format!("{KAFKA}{TOPIC_INPUT}{}", output("main", "topic = 'acme.a' #!")), "would feed itself");
    refused(format!("{KAFKA}{TOPIC_INPUT}{}", output("main", "topic = 'b.mortise-state' #!")), "internal topics");
    refused(format!("{FILE_INPUT}[[output]]\nname = 'mortise-state' #!"), "internal topics");
    refused(format!("{FILE_INPUT}[[output]]\nname = '../x' #!"), "1 to 64 letters");
}

#[test]
fn kafka_needs_a_name_and_brokers_and_keeps_its_guarantees() {
    refused(TOPIC_INPUT.to_owned(), "needs `name`");
    refused(format!("name = 'j'\n{TOPIC_INPUT}"), "bootstrap.servers");
    for property in ["'group.id'", "transactional.id", "'topic.auto.offset.reset'"] {
        refused(format!("name = 'j'\n{TOPIC_INPUT}[kafka]\n{property} = 'x' #!"), "is set by Mortise");
    }
    refused(format!("name = 'j'\n{TOPIC_INPUT}[kafka]\nx = '${{MORTISE_NEVER_SET}}' #!"), "has no MORTISE_NEVER_SET");
}

#[test]
fn a_lookup_takes_its_key_only_as_data() {
    let lookup = |source: &str| format!("{FILE_INPUT}[[lookup]]\nname = 'u'\nby = 'user'\n{source} #!");
    for url in ["http://{key}.example/", "http://example{key}", "http://example:{key}/", "http://example/users"] {
        refused(lookup(&format!("http = '{url}'")), "{key} in its path or query");
    }
    refused(lookup("postgres = 'postgres://db'\nquery = 'SELECT {key}'"), "as $1");
    refused(lookup("redis = 'redis://db'\nquery = 'x'"), "does not apply");
    refused(lookup("table = 'users'"), "none is defined");
}

#[test]
fn an_oversized_file_is_refused() {
    let error = parse_as(Trust::Operator, &"#".repeat(MAX_FILE_BYTES + 1)).unwrap_err();
    assert!(error.to_string().contains("limit of 1MiB"), "{error}");
}

#[test]
fn a_select_must_declare_what_it_reads() {
    let job = |select: &str| {
        format!("{}[join]\nkind = 'regular'\n[select]\nfrom.a.types.n = 'INT'\n{select} #!", two_files())
    };
    for (select, words) in [
        ("columns.x = 'a.m'", "`m` needs a type in [select.from.a.types]"),
        ("columns.x = 'n'", "INPUT.column"),
        ("columns.x = 'c.n'", "`c` is not an input"),
        ("columns.x = 'SOUNDEX(a.n)'", "the function SOUNDEX"),
        ("columns.x = 'WINDOW_END(a)'", "needs a window join"),
        ("from.b.types.m = 'DECIMAL(39, 0)'", "from 1 to 38"),
        ("columns.x = 'a.n'\nwhere = 'a.n'", "must be true or false"),
        ("columns.x = 'a.n'\nfrom.b.where = 'a.n > 1'", "only this input"),
        ("columns.total = 'a.n'\nkey = ['totl']", "did you mean `total`?"),
    ] {
        refused(job(select), words);
    }
    refused(format!("{FILE_INPUT}[select] #!"), "`select` needs `columns`");
}

#[test]
fn a_short_select_cannot_grow_into_a_large_one() {
    let doubling = format!("a.n{}", " BETWEEN TRUE AND TRUE".repeat(11));
    let columns: String = (0..900).map(|number| format!("c{number} = '{doubling}'\n")).collect();
    let select = format!("[select.from.a.types]\nn = 'BOOLEAN'\n[select.columns]\n{columns}");
    let error = parse_as(Trust::Operator, &format!("{}[join]\nkind = 'regular'\n{select}", two_files())).unwrap_err();
    assert!(error.to_string().contains("past 20000 values and operators"), "{error}");
}

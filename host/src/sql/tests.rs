use super::{Compiled, compile};
use crate::job::{
    Context, Destination, Format, JoinKind, JoinType, OnEnd, Origin, Plan, Selector, Start, TimeSource, TimeUnit, Trust,
};
use crate::model::{Millis, Timestamp};

/// Two lines, so that what follows starts on line 3.
const TABLES: &str = "\
    CREATE TABLE a (k INT, n DECIMAL(5, 2), s STRING, t TIMESTAMP(3), WATERMARK FOR t AS t) \
        WITH ('connector' = 'filesystem', 'path' = 'a', 'format' = 'json');\n\
    CREATE TABLE b (k INT, t TIMESTAMP(3), WATERMARK FOR t AS t) \
        WITH ('connector' = 'filesystem', 'path' = 'b', 'format' = 'json');\n";
const JOIN: &str = "FROM a JOIN b ON a.k = b.k";
const KAFKA: &str =
    "'connector' = 'kafka', 'topic' = 'c', 'properties.bootstrap.servers' = 'host:1', 'format' = 'json'";

fn compiled(script: &str) -> anyhow::Result<Compiled> {
    compile(&format!("{TABLES}{script}"), &Context { file: "job.sql".into(), trust: Trust::Operator })
}

fn plan(script: &str) -> Plan {
    compiled(script).unwrap().plan().unwrap()
}

#[track_caller]
fn refused(script: &str, line: u32, words: &str) -> String {
    let error = compiled(script).err().expect(script).to_string();
    assert!(error.starts_with(&format!("job.sql:{line}: ")) && error.contains(words), "{error}\nfor {script}");
    error
}

#[test]
fn what_is_outside_the_subset_is_refused_by_line_and_name() {
    for (script, construct) in [
        (format!("SELECT a.k {JOIN}\nORDER BY a.k"), "ORDER BY"),
        (format!("SELECT a.k {JOIN}\nLIMIT 3"), "LIMIT"),
        (format!("SELECT a.k,\nSUM(n) OVER (ORDER BY a.t) {JOIN}"), "SUM with OVER"),
        (format!("SELECT a.k,\nSOUNDEX(s) {JOIN}"), "the function SOUNDEX"),
        (format!("SELECT a.k,\n(SELECT MAX(k) FROM b) {JOIN}"), "a subquery as a value"),
        (
            "\nSELECT k FROM (SELECT k, ROW_NUMBER() OVER (PARTITION BY k ORDER BY n) AS r FROM a) WHERE r <= 3".into(),
            "Top-N",
        ),
        ("SELECT * FROM a\nNATURAL JOIN b".into(), "NATURAL JOIN"),
        ("SELECT * FROM a,\nLATERAL TABLE(f(s))".into(), "LATERAL TABLE"),
        ("SELECT * FROM a\nMATCH_RECOGNIZE (PATTERN (x))".into(), "MATCH_RECOGNIZE"),
        (
            "SELECT * FROM\nTABLE(CUMULATE(TABLE a, DESCRIPTOR(t), INTERVAL '1' HOUR, INTERVAL '1' DAY))".into(),
            "CUMULATE",
        ),
        ("\nINSERT OVERWRITE a SELECT 1".into(), "INSERT OVERWRITE"),
        ("CREATE TABLE c (\nm MULTISET<INT>)".into(), "the type MULTISET"),
    ] {
        let error = refused(&script, 4, construct);
        assert!(error.contains("a plugin"), "{error}");
    }
}

#[test]
fn a_mistake_names_its_line_and_the_fix() {
    let hop = |table| format!("HOP(TABLE {table}, DESCRIPTOR(t), INTERVAL '1' SECOND, INTERVAL '2' SECOND)");
    for (script, words) in [
        (format!("SELECT\nk {JOIN}"), "write TABLE.k"),
        (format!("SELECT\na.S {JOIN}"), "did you mean `s`?"),
        (format!("SELECT\nc.s {JOIN}"), "no table is called `c`"),
        (format!("SELECT s {JOIN} WHERE\ns = 1"), "STRING and INT cannot be compared"),
        (format!("SELECT s {JOIN} WHERE\ns = \"x\""), "single quotes"),
        (format!("SELECT s {JOIN} WHERE\na.t > 'noon'"), "'noon' is not a valid TIMESTAMP"),
        (format!("SELECT s {JOIN};\nSELECT s {JOIN}"), "one job"),
        (format!("SELECT s {JOIN} WHERE\ns = 'open"), "Unterminated"),
        (format!("SELECT s {JOIN} WHERE\n(s = )"), "not SQL"),
        (format!("SELECT s FROM {} x\nJOIN {} y ON x.k = y.k", hop("a"), hop("b")), "without its window columns"),
        ("SELECT s FROM a\nJOIN b FOR SYSTEM_TIME AS OF a.t ON a.k = b.k".into(), "PRIMARY KEY and a WATERMARK"),
        ("SELECT s FROM a\nJOIN b ON a.k = b.k AND b.t > a.t AND b.t < a.t".into(), "nothing would match"),
        ("SELECT k AS\n`` FROM a".into(), "cannot be empty"),
        ("SELECT\nt + t * INTERVAL '1' DAY FROM a".into(), "multiplied by a whole number"),
        ("SELECT\nt + 1.5 * INTERVAL '1' HOUR FROM a".into(), "count in a smaller unit"),
        ("SELECT\nTIME_PLUS(FORTNIGHT, 1, t) FROM a".into(), "the unit must be"),
        ("CREATE TABLE c (\nr ROW<x INT, x DATE>)".into(), "two members `x`"),
        ("\nSELECT l[1] + 1 FROM (SELECT DISTINCT ARRAY[NULL] l FROM a) JOIN b ON TRUE".into(), "add a CAST"),
        (format!("\nSELECT COUNT(*) FROM {} GROUP BY window_start, window_end > t", hop("a")), "after grouping"),
        (
            "CREATE FUNCTION r RETURNS TABLE (k INT) AS 'r'; SELECT * FROM\nr(x => TABLE (SELECT ARRAY[k] l FROM a) PARTITION BY l)".into(),
            "one of its parts",
        ),
        ("\nSET 'table.exec.state.tll' = '1h'".into(), "did you mean `table.exec.state.ttl`?"),
        ("\nSET 'table.exec.state.ttl' = 'long'".into(), "not a duration"),
        (
            format!("CREATE TABLE c (s STRING) WITH ({KAFKA},\n'topik' = 'x'); INSERT INTO c SELECT s {JOIN}"),
            "`topic`?",
        ),
        (format!("CREATE TABLE c (s INT) WITH ({KAFKA});\nINSERT INTO c SELECT s {JOIN}"), "`s` is INT"),
        (format!("CREATE TABLE c (s STRING) WITH ({KAFKA});\nINSERT INTO c SELECT s, n {JOIN}"), "has 2 columns"),
        (
            format!("CREATE TABLE c (s STRING) WITH ({KAFKA});\nINSERT INTO c SELECT s FROM a LEFT JOIN b USING (k)"),
            "upsert-kafka",
        ),
    ] {
        refused(&script, 4, words);
    }
    refused("", 2, "no query");
}

#[test]
fn every_kind_of_line_end_closes_a_comment_and_counts_as_a_line() {
    for end in ["\n", "\r\n", "\r"] {
        refused(&format!("-- A comment.{end}SELECT a.k {JOIN}{end}LIMIT 3"), 5, "LIMIT");
    }
}

#[test]
fn a_slip_is_not_taken_for_a_missing_feature() {
    for (script, words) in [
        (format!("SET 'pipeline.name' = 'x'\nSELECT s {JOIN}"), "needs a `;`"),
        (format!("\nUSE CATALOG c; SELECT s {JOIN}"), "USE is not supported: a script only"),
        (format!("SELECT\na.\"s\" {JOIN}"), "write `s` for a name"),
        ("SELECT s FROM a JOIN\nb x FOR SYSTEM_TIME AS OF a.t ON a.k = x.k".into(), "move the alias `x`"),
    ] {
        refused(&script, 4, words);
    }
}

#[test]
fn the_usual_ways_to_compute_a_time_name_its_field() {
    for (time, unit) in [
        ("CAST(`at` AS TIMESTAMP(3))", None),
        ("TO_TIMESTAMP(`at`, 'yyyy-MM-dd HH:mm:ss')", None),
        ("TO_TIMESTAMP(FROM_UNIXTIME(`at`, 'yyyy-MM-dd HH:mm:ss'))", Some(TimeUnit::S)),
    ] {
        let table = format!("CREATE TABLE c (k INT, `at` STRING, l INT ARRAY, t AS {time}, WATERMARK FOR t AS t)");
        let input = plan(&format!("{table} WITH ({KAFKA}); SELECT l FROM c JOIN a USING (k)")).inputs.remove(0);
        assert_eq!((input.time, input.timestamp_unit), (TimeSource::Field(vec!["at".into()]), unit), "{time}");
    }
}

#[test]
fn no_size_of_expression_exhausts_the_stack() {
    let filtered = |condition: String| format!("SELECT s {JOIN} WHERE {condition}");
    for link in [" = TRUE", " IS NULL", " * 1", "::INT", "[1]"] {
        refused(&filtered(format!("s{}", link.repeat(50_000))), 3, "at most");
        for length in [45, 95, 190] {
            refused(&filtered(format!("n{} = 'x'", link.repeat(length))), 3, "");
        }
    }
    for opening in ["(", "NOT ", "CAST(", "COALESCE(", "INTERVAL "] {
        refused(&filtered(opening.repeat(90) + "s"), 3, "");
    }
    refused(&format!("SELECT s FROM {}", "(".repeat(50_000)), 3, "nest at most");
    let doubling = (0..30).map(|n| format!("CREATE VIEW v{} AS SELECT k, COALESCE(s, s) AS s FROM v{n};", n + 1));
    refused(
        &format!("CREATE VIEW v0 AS SELECT * FROM a;{} SELECT s FROM v30", doubling.collect::<String>()),
        3,
        "too large",
    );
    plan(&filtered(format!("a.k IN (0{})", ", 1".repeat(5000))));
    plan(&filtered(format!("a.k = 0{}", " OR a.k = 1".repeat(90))));
}

#[test]
fn a_short_script_cannot_ask_for_much() {
    let nested = |opening: &str, depth, closing: &str| format!("{}s{}", opening.repeat(depth), closing.repeat(depth));
    let many = |item: &str, count| vec![item; count].join(", ");
    let large = nested("NULLIF(", 12, ", s)");
    let view = |n| format!("CREATE VIEW v{} AS SELECT LAST_VALUE(ROW({})) s FROM v{n};", n + 1, many("s", 100));
    let copies = String::from_iter((0..100).map(|n| format!("CREATE TABLE t{n} LIKE c;")));
    for (script, words) in [
        (format!("SELECT ARRAY[1, k{}] FROM a", " + k".repeat(50_000)), "at most"),
        (format!("SELECT {} FROM a", nested("JSON_VALUE(", 24, ", '$' DEFAULT '' ON ERROR)")), "too large"),
        (format!("SELECT ARRAY[{}] FROM a", many(&large, 1000)), "too large"),
        (format!("SELECT {} FROM a", many(&large, 1000)), "too large"),
        (format!("SELECT 1 FROM (SELECT {large} s FROM a) GROUP BY {}", many("s", 1000)), "too large"),
        (format!("SELECT k FROM a, {}", many("UNNEST(ARRAY[1])", 5000)), "more than 32 stages"),
        (
            format!("CREATE VIEW v0 AS SELECT s FROM a;{} SELECT s FROM v6", String::from_iter((0..6).map(view))),
            "too large",
        ),
        (format!("CREATE TABLE c (x AS '{}') LIKE a;{copies} SELECT k FROM a", "x".repeat(100_000)), "LIKE copies"),
    ] {
        refused(&script, 3, words);
    }
    plan(&format!("SELECT ARRAY[{}] FROM a", many("-1", 1000)));
}

#[test]
fn the_conditions_decide_the_kind_of_join() {
    let join = |from: &str| plan(&format!("SELECT s FROM a {from}")).join.map(|join| (join.kind, join.sides)).unwrap();
    let interval = |lower, upper| JoinKind::Interval { lower: Some(Millis(lower)), upper: Some(Millis(upper)) };
    let within = "a.t > b.t - INTERVAL '1 01' DAY TO HOUR AND b.t >= a.t + INTERVAL '-2' SECOND";
    assert_eq!(join(&format!("LEFT JOIN b ON a.k = b.k AND {within}")), (interval(-2000, 89_999_999), JoinType::Left));
    assert_eq!(
        join(&format!("LEFT JOIN b ON a.k = b.k WHERE {within}")),
        (interval(-2000, 89_999_999), JoinType::Inner)
    );
    assert_eq!(join("JOIN b ON a.k = b.k AND a.t = b.t"), (interval(0, 0), JoinType::Inner));
    assert_eq!(
        join("FULL JOIN b ON a.k = b.k AND a.t > b.t WHERE s IS NOT NULL"),
        (JoinKind::Regular { ttl: None }, JoinType::Left)
    );
}

#[test]
fn flinks_kafka_options_carry_over() {
    let plan = plan(&format!(
        "SET table.exec.source.idle-timeout=30s; SET 'table.exec.state.ttl' = '36 hours';
         CREATE TABLE c (`k.1` INT, at TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', WATERMARK FOR at AS at) WITH ({KAFKA},
           'properties.group.id' = 'my group', 'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '7',
           'properties.sasl.jaas.config' = 'x.PlainLoginModule required username=\"u\" password=\"p\";');
         CREATE TABLE d (s STRING) WITH ({KAFKA}, 'topic' = 'd');
         INSERT INTO d SELECT s FROM c JOIN a ON `k.1` = k"
    ));
    assert_eq!((plan.name.as_str(), plan.on_end), ("my-group", OnEnd::Flush));
    let properties = [("bootstrap.servers", "host:1"), ("sasl.password", "p"), ("sasl.username", "u")];
    assert_eq!(plan.kafka.unwrap(), properties.map(|(name, value)| (name.into(), value.into())).into());
    assert_eq!(plan.outputs["main"], Destination::Topic("d".into()));
    assert_eq!(plan.join.unwrap().kind, JoinKind::Regular { ttl: Some(Millis(36 * 3_600_000)) });
    let input = &plan.inputs[0];
    assert!(matches!(&input.origin, Origin::Topic(topic) if topic.start == Start::At(Timestamp(7))));
    assert_eq!(
        (&input.time, input.idle_after, input.format),
        (&TimeSource::Reading, Some(Millis(30_000)), Format::Json)
    );
    assert_eq!(input.key, Selector::Fields(vec![vec!["k.1".into()]]));
}

#[test]
fn a_join_on_processing_time_follows_the_clock() {
    let plan = plan(&format!(
        "CREATE TABLE c (k INT, t AS PROCTIME()) WITH ({KAFKA});
         SELECT x.k FROM c x JOIN c y ON x.k = y.k AND y.t BETWEEN x.t AND x.t + INTERVAL '1' MINUTE"
    ));
    assert!(plan.advance_when_idle && plan.inputs.iter().all(|input| input.time == TimeSource::Reading));
    assert_eq!(plan.join.unwrap().kind, JoinKind::Interval { lower: Some(Millis::ZERO), upper: Some(Millis(60_000)) });
}

#[test]
fn a_jaas_line_is_read_in_any_quotes() {
    for line in
        [r#"username="u" password="p\"w""#, r#"username=\"u\" password=\"p"w\""#, r#"password=''p"w'' username=''u''"#]
    {
        let table = format!(
            "CREATE TABLE c (k INT) WITH ({KAFKA}, 'properties.sasl.jaas.config' = 'x.Module required {line};')"
        );
        let kafka = plan(&format!("{table}; SELECT k FROM c")).kafka.unwrap();
        assert_eq!([&kafka["sasl.username"], &kafka["sasl.password"]], ["u", "p\"w"], "{line}");
    }
}

#[test]
fn what_may_surprise_raises_a_warning() {
    for (script, words) in [
        (format!("SELECT\n/*+ STATE_TTL('a' = '1d') */ s {JOIN}"), "is ignored"),
        ("SELECT s FROM a\nJOIN b ON a.k < b.k".into(), "equality"),
    ] {
        let [warning] = compiled(&script).unwrap().warnings.try_into().unwrap();
        assert!(warning.starts_with("job.sql:4: ") && warning.contains(words), "{warning}");
    }
}

#[test]
fn keyed_tables_on_one_key_share_a_stage_and_filters_go_to_the_inputs() {
    let table = |name| {
        format!(
            "CREATE TABLE {name} (k INT PRIMARY KEY NOT ENFORCED, v INT) WITH ({KAFKA}, 'format' = 'debezium-json');"
        )
    };
    let tables = String::from_iter(["x", "y", "z"].map(table));
    let plan = plan(&format!(
        "{tables} SELECT x.v + y.v + z.v FROM x JOIN y ON x.k = y.k LEFT JOIN z ON z.k = x.k WHERE y.v > 0"
    ));
    let [stage] = plan.stages.try_into().unwrap();
    let filters = stage.inputs.iter().map(|input| input.expressions.iter().find_map(|own| own.filter_text.as_deref()));
    assert_eq!(Vec::from_iter(filters), [None, Some("v > 0"), None]);
}

#[test]
fn a_rule_may_return_more_columns_than_its_table_has() {
    let function = "CREATE FUNCTION r RETURNS TABLE (x INT, y INT, z INT) AS 'r';";
    let plan = plan(&format!("{function} SELECT z FROM r(TABLE b PARTITION BY k)"));
    assert_eq!(plan.stage_alone(1).select.unwrap().columns[0].0, "z");
}

#[test]
fn a_word_that_only_other_dialects_reserve_can_be_an_alias() {
    assert_eq!(plan("SELECT sort.k top FROM a sort").stage_alone(0).select.unwrap().columns[0].0, "top");
}

"""Random expressions of every type, and the table that they read."""

import json
import re
from pathlib import Path
from random import Random

ZONES = ["UTC", "Asia/Shanghai", "Europe/Berlin", "America/St_Johns"]
#: Their results come from the platform's mathematics.
INEXACT = re.compile(r"\b(POWER|EXP|LN|LOG\w*|SIN|COS|ATAN2?)\(")
TEXTS = ["", " a b ", "a,b,,c", "Hello, World", "顾客-42", "été_50%", "12", "-7.25", "true", "2024-02-29 23:59:01"]
DOCUMENTS = ['{"a":{"b":[1,2.50,"x",true,null]},"n":12}', '{"a":"é","n":-3}', "[1,2]", "not json"]
MOMENTS = [
    *("2024-02-29 16:01:38.12", "2023-12-31 23:59:59.999", "2024-01-31 00:00:00"),
    *("2021-01-03 12:00:00.5", "1999-07-04 05:06:07", "2024-10-15 00:30:00"),
]
#: Each column's type, its kind in FORMS, and the values that it may have.
COLUMNS: dict[str, tuple[str, str, list[object]]] = {
    "tiny": ("TINYINT", "int", [0, 1, -2, 5, 100]),
    "i": ("INT", "int", [0, 1, -1, 2, 3, 7, -12, 250, 40000]),
    "j": ("INT", "int", [1, 2, 3, 4, -3, 10]),
    # Read as epoch times, these are past 1970 in every zone: Flink is a day off before then.
    "big": ("BIGINT", "long", [900_000_000, 1709222340, 10_000_000_019]),
    "few": ("BIGINT", "long", [0, 5, -9]),
    "price": ("DECIMAL(10, 2)", "decimal", [0, 0.05, -1.5, 12.35, 99.99, 1234567.89]),
    "rate": ("DECIMAL(7, 5)", "decimal", [0.075, -0.00125, 1, 2.5, 33.33333]),
    "wide": ("DECIMAL(30, 10)", "decimal", [1e-10, -7, 123456.0000000001, 0.5]),
    "single": ("FLOAT", "double", [0.5, -2.25, 0.1, 1000]),
    "x": ("DOUBLE", "double", [0.0, 2.5, -0.5, 1e-4, 12345678.9, 3.14159]),
    "flag": ("BOOLEAN", "boolean", [True, False]),
    "s": ("STRING", "text", [*TEXTS]),
    "u": ("STRING", "text", [*TEXTS, "b", ","]),
    "doc": ("STRING", "json", [*DOCUMENTS]),
    "born": ("DATE", "date", [moment[:10] for moment in MOMENTS]),
    "ts": ("TIMESTAMP(3)", "timestamp", [*MOMENTS]),
    "later": ("TIMESTAMP(3)", "timestamp", [*MOMENTS]),
    "instant": ("TIMESTAMP_LTZ(3)", "instant", [moment + "Z" for moment in MOMENTS]),
    "numbers": ("ARRAY<INT>", "ints", [[], [1], [3, None, 1, 3], [2, 7]]),
    "words": ("ARRAY<STRING>", "texts", [[], ["b", "a"], ["é", None, ""]]),
    "scores": ("MAP<STRING, INT>", "map", [{}, {"a": 1}, {"a": None, "b": 2}]),
    "place": ("ROW<city STRING, zip INT>", "row", [{"city": "Oslo", "zip": 150}, {"city": None, "zip": 3}]),
}
#: `{kind}` stands for an expression of that kind, and `<a|b>` for one of these words.
FORMS: dict[str, list[str]] = {
    "int": [
        *(
            "({int} <+|-|*> {int})",
            "({int} </|%> j)",
            "({int} / {int})",
            "MOD({long}, j)",
            "(-{int})",
            "<ABS|SIGN>({int})",
        ),
        *("ROUND(i, -1)", "CHAR_LENGTH({text})", "POSITION({text} IN {text})", "LOCATE({text}, {text}, j)"),
        *("INSTR({text}, <'b'|'l'>)", "TRY_CAST({text} AS INT)", "CAST(<{decimal}|{double}|{long}|{boolean}> AS INT)"),
        *(
            "CARDINALITY(<{ints}|scores|{texts}>)",
            "{ints}[<1|2|3>]",
            "scores[<'a'|'b'|u>]",
            "place.zip",
            "ASCII({text})",
        ),
        *("ARRAY_POSITION({ints}, i)", "ARRAY_<MIN|MAX>({ints})", "JSON_VALUE(doc, '$.n' RETURNING INT)"),
        *("TIMESTAMPDIFF(<MINUTE|HOUR|DAY|WEEK>, {timestamp}, {timestamp})", "HASH_CODE({text})"),
        "TIMESTAMPDIFF(<MONTH|YEAR>, TIMESTAMP '1972-01-31 12:00:00', {timestamp})",
        *("TIMESTAMPDIFF(<DAY|MONTH>, {date}, {date})", "REGEXP_COUNT({text}, <'[a-c]'|'\\d+'>)"),
    ],
    "long": [
        *("({long} <+|-|*> {int})", "({long} / j)", "CAST(<{int}|{decimal}> AS BIGINT)", "ABS({long})"),
        "EXTRACT(<YEAR|QUARTER|MONTH|WEEK|DAY|DOY|DOW|HOUR|MINUTE|SECOND|MILLISECOND|EPOCH> FROM {timestamp})",
        "<YEAR|QUARTER|MONTH|WEEK|DAYOFYEAR|DAYOFMONTH|DAYOFWEEK>(<{date}|{timestamp}|{instant}>)",
        *("<HOUR|MINUTE|SECOND>(<{timestamp}|{instant}>)", "UNIX_TIMESTAMP(CAST({timestamp} AS STRING))"),
    ],
    "decimal": [
        *(
            "({decimal} <+|-|*> <{decimal}|{int}|{long}|0.075|2>)",
            "(<{decimal}|{int}> / <rate|j|3|1.5>)",
            "(-{decimal})",
        ),
        *(
            "MOD({decimal}, <rate|j>)",
            "<ROUND|TRUNCATE>({decimal}, <0|1|3|-1>)",
            "<ABS|FLOOR|CEIL|ROUND|SIGN>({decimal})",
        ),
        "CAST(<{int}|{decimal}|x> AS DECIMAL(<12, 3|20, 0|38, 18>))",
        "TRY_CAST(REPLACE(LOWER({text}), 'e', 'x') || '5' AS DECIMAL(8, 1))",
        "COALESCE({decimal}, {int})",
    ],
    "double": [
        *("({double} <+|-|*> <{double}|{int}|{decimal}>)", "({double} / <j|rate|4E0>)", "<ABS|FLOOR|CEIL>({double})"),
        *("ROUND(x, <0|2>)", "SQRT(ABS(<{int}|{double}>))", "CAST(<{int}|{decimal}|{long}> AS <DOUBLE|FLOAT>)"),
        "TRY_CAST({text} AS DOUBLE)",
    ],
    "inexact": [
        "POWER(<{int}|x>, <2|j|0.5>)",
        "<EXP|SIN|COS|ATAN>(<rate|j>)",
        "<LN|LOG10|LOG2>({int})",
        "LOG(3, {int})",
    ],
    "text": [
        *("({text} || {text})", "CONCAT({text}, ':', {text})", "CONCAT_WS(<'/'|u>, {text}, {text})"),
        "<UPPER|LOWER|TRIM|LTRIM|RTRIM|REVERSE|INITCAP|MD5|SHA1|SHA256|TO_BASE64|HEX|URL_ENCODE>({text})",
        *("TRIM(<LEADING|TRAILING|BOTH> <'a'|'2'> FROM {text})", "SUBSTRING({text} FROM <j|tiny> FOR <j|2>)"),
        *("SUBSTR({text}, <j|tiny>)", "<LEFT|RIGHT|REPEAT>({text}, j)", "<LPAD|RPAD>({text}, <j|15>, <u|'*'>)"),
        *(
            "REPLACE({text}, <u|','>, {text})",
            "SPLIT_INDEX({text}, <','|'-'>, <0|1|j>)",
            "OVERLAY({text} PLACING u FROM j)",
        ),
        *(
            "REGEXP_EXTRACT({text}, <'([a-z]+).(\\w*)'|'(\\d+)(-)?'>, <0|1|2>)",
            "REGEXP_REPLACE({text}, <'[aeo]'|'\\s+'|'\\W'>, u)",
        ),
        "CAST(<{int}|{long}|{decimal}|{double}|{boolean}|{date}|{timestamp}|{instant}|{ints}|place> AS STRING)",
        *(
            "CAST({text} AS VARCHAR(3))",
            "FROM_BASE64(TO_BASE64({text}))",
            "HEX({long})",
            "{texts}[<1|2>]",
            "place.city",
        ),
        *("JSON_VALUE(doc, <'$.a'|'$.n'|'$.a.b[1]'|'$.a.b[3]'|'$[0]'>)", "JSON_QUERY(doc, <'$.a'|'$.a.b'>)"),
        *(
            "JSON_VALUE(doc, 'lax $.q' DEFAULT 'none' ON EMPTY)",
            "JSON_OBJECT('b' VALUE {text}, 'a' VALUE <{int}|price|ts>)",
        ),
        *(
            "JSON_ARRAY({int}, {boolean}, s)",
            "ARRAY_JOIN({texts}, '+')",
            "FROM_UNIXTIME(big, <'yyyy-MM-dd HH:mm:ss'|'HH:mm'>)",
        ),
        "DATE_FORMAT(<{timestamp}|{instant}>, <'yyyy/MM/dd HH:mm'|'yyMMdd'|'EEE, d MMM yyyy h:mm a'|'ss.SSS D'>)",
        "CONVERT_TZ(DATE_FORMAT({timestamp}, 'yyyy-MM-dd HH:mm:ss'), 'UTC', <'Asia/Tokyo'|'America/New_York'>)",
    ],
    "boolean": [
        *(
            "({int} {compare} <{int}|{long}|{decimal}>)",
            "({text} {compare} {text})",
            "({double} {compare} <{double}|{int}>)",
        ),
        *("({timestamp} {compare} {timestamp})", "({date} {compare} {date})", "({boolean} <AND|OR> {boolean})"),
        *("(NOT {boolean})", "(<{int}|{text}|{decimal}> IS <NOT |>NULL)", "({boolean} IS <NOT |><TRUE|FALSE>)"),
        *("({int} <NOT |>BETWEEN {int} AND {int})", "({int} <NOT |>IN (1, 2, j))", "({text} IN ('12', 'true', ''))"),
        *("({text} <NOT |>LIKE <'%b%'|'_2'|'a%c'|'%-__'|'%o%o%'>)", "({text} LIKE '%50!%' ESCAPE '!')"),
        *("({int} IS <NOT |>DISTINCT FROM {int})", "REGEXP({text}, <'^[a-z]'|'\\d$'>)", "ARRAY_CONTAINS({ints}, i)"),
        *("JSON_EXISTS(doc, <'$.a.b'|'$.n'>)", "TRY_CAST({text} AS BOOLEAN)", "<STARTS|ENDS>WITH({text}, u)"),
    ],
    "date": [
        *("CAST(<{timestamp}|{instant}> AS DATE)", "({date} <+|-> INTERVAL <'3' DAY|'1' MONTH|'1' YEAR>)"),
        *("TIMESTAMPADD(<DAY|MONTH>, j, {date})", "FLOOR({date} TO <MONTH|YEAR>)", "TO_DATE(CAST({date} AS STRING))"),
    ],
    "timestamp": [
        "({timestamp} <+|-> INTERVAL <'90' MINUTE|'1.5' SECOND|'2' DAY|'1' MONTH|'1 02:03' DAY TO MINUTE>)",
        *("TIMESTAMPADD(<SECOND|HOUR|DAY|WEEK|MONTH>, j, {timestamp})", "CAST(<{date}|{instant}> AS TIMESTAMP(3))"),
        *("<FLOOR|CEIL>({timestamp} TO <MINUTE|HOUR|DAY>)", "FLOOR({timestamp} TO <WEEK|MONTH|QUARTER|YEAR>)"),
        *("TO_TIMESTAMP(<s|CAST({timestamp} AS STRING)>)", "TRY_CAST(s AS TIMESTAMP(3))"),
        "TO_TIMESTAMP(DATE_FORMAT({timestamp}, 'yyyyMMddHHmm'), 'yyyyMMddHHmm')",
    ],
    "instant": [
        *("CAST({timestamp} AS TIMESTAMP_LTZ(3))", "TO_TIMESTAMP_LTZ(big, <0|3>)", "({instant} + INTERVAL '5' HOUR)"),
        "FLOOR({instant} TO <HOUR|DAY>)",
    ],
    "ints": ["ARRAY[{int}, i, 3]", "ARRAY_<DISTINCT|REVERSE|SORT>({ints})"],
    "texts": ["SPLIT({text}, <','|' '>)", "ARRAY[{text}, u]", "REGEXP_EXTRACT_ALL({text}, '([a-z])\\w')"],
}
#: For each kind that can be compared.
CHOICES = [
    *(
        "CASE WHEN {boolean} THEN {same} <ELSE {same} |>END",
        "CASE j WHEN 1 THEN {same} WHEN 2 THEN {same} ELSE {same} END",
    ),
    *(
        "COALESCE({same}, {same})",
        "NULLIF({same}, {same})",
        "<GREATEST|LEAST>({same}, {same})",
        "IFNULL({same}, {same})",
    ),
]
COMPARABLE = ["int", "long", "decimal", "text", "date", "timestamp"]


def table(random: Random, folder: Path) -> str:
    """Writes the rows, and gives the statement."""
    file = folder / "values.jsonl"
    rows = [
        {"id": number}
        | {name: random.choice(values) for name, (*_, values) in COLUMNS.items() if random.random() < 0.9}
        for number in range(16)
    ]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    columns = ", ".join(f"{name} {declared}" for name, (declared, *_) in COLUMNS.items())
    return f"CREATE TABLE t (id INT, {columns}) WITH ('connector' = 'filesystem', 'path' = '{file}', 'format' = 'json')"


def of_kind(random: Random, kind: str, depth: int) -> str:
    if kind == "compare":
        return random.choice(["=", "<>", "<", "<=", ">", ">="])
    columns = [name for name, (_, own, _) in COLUMNS.items() if own == kind]
    if columns and (depth == 0 or random.random() < 0.15 * (3 - depth)):
        return random.choice(columns)
    form = random.choice(CHOICES if kind in COMPARABLE and random.random() < 0.15 else FORMS[kind])
    form = re.sub(r"<([^<>]*\|[^<>]*)>", lambda words: random.choice(words[1].split("|")), form)
    return re.sub(r"\{(\w+)\}", lambda inner: of_kind(random, inner[1].replace("same", kind), depth - 1), form)


def expression(random: Random) -> str:
    kind = random.choices(list(FORMS), [len(forms) for forms in FORMS.values()])[0]
    return of_kind(random, kind, random.randint(1, 3))

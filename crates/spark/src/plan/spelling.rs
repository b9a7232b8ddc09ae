//! How Spark spells a call when it names a column after it.

/// Functions that Spark writes in capitals.
const CAPITALS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh cot csc \
    degrees dense_rank e exp expm1 floor hypot log log10 log1p log2 percent_rank pi power radians \
    rank regexp regexp_like rlike sec signum sin sinh spark_partition_id sqrt tan tanh";

/// Functions whose names show the arguments that were left out: how many arguments come before
/// the optional ones, and the defaults of those.
const DEFAULTS: &[(&str, usize, &[&str])] = &[
    ("round bround", 1, &["0"]),
    ("substring substr", 2, &["2147483647"]),
    ("locate position regexp_extract regexp_extract_all percentile", 2, &["1"]),
    ("regexp_replace", 3, &["1"]),
    ("split", 2, &["-1"]),
    ("overlay", 3, &["-1"]),
    ("lpad rpad", 2, &[" "]),
    ("replace", 2, &[""]),
    ("sort_array", 1, &["true"]),
    ("months_between", 2, &["true"]),
    ("from_unixtime unix_timestamp to_unix_timestamp", 1, &["yyyy-MM-dd HH:mm:ss"]),
    ("percentile_approx approx_percentile", 2, &["10000"]),
    ("lag lead", 1, &["1", "NULL"]),
    ("listagg string_agg", 1, &["NULL"]),
    ("str_to_map", 1, &[",", ":"]),
    ("regexp_instr", 2, &["0"]),
    ("mask", 1, &["X", "x", "n", "NULL"]),
    ("sentences", 1, &["", ""]),
    ("aes_encrypt", 2, &["GCM", "DEFAULT", "", ""]),
    ("aes_decrypt try_aes_decrypt", 2, &["GCM", "DEFAULT", ""]),
    ("make_ym_interval", 0, &["0", "0"]),
    ("make_dt_interval", 0, &["0", "0", "0", "0.000000"]),
    ("make_interval try_make_interval", 0, &["0", "0", "0", "0", "0", "0", "0.000000"]),
    ("aggregate reduce", 3, &["lambdafunction(namedlambdavariable(), namedlambdavariable())"]),
    ("current_time", 0, &["6"]),
];

/// Functions that are a cast, and are named as their argument alone.
const CASTS: &str =
    "boolean tinyint smallint int bigint float double decimal date time timestamp binary string";

/// Functions whose names show only their first argument.
const FIRST_ALONE: &str = "first last first_value last_value any_value mode shuffle from_json \
    to_json schema_of_json from_csv to_csv schema_of_csv";

/// Functions that show under another name.
const RENAMED: &[(&str, &str)] = &[
    ("array_agg", "collect_list"),
    ("current_database", "current_schema"),
    ("dateadd", "date_add"),
    ("random", "rand"),
    ("to_varchar", "to_char"),
];

const INFIX: &str = "+ - * / % div = < <= > >= <=> & | ^ << >> >>>";

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

pub(super) fn is_cast(name: &str) -> bool {
    is_among(CASTS, name)
}

pub(super) fn is_infix(name: &str) -> bool {
    is_among(INFIX, name)
}

/// Turns a call's name and the text of its arguments into those that Spark shows.
pub(super) fn respell(name: &str, args: &mut Vec<String>) -> String {
    if let Some((_, required, defaults)) = DEFAULTS.iter().find(|row| is_among(row.0, name)) {
        let given = args.len().saturating_sub(*required);
        args.extend(defaults.iter().skip(given).map(|default| (*default).to_owned()));
    }
    match name {
        "assert_true" if args.len() == 1 => args.push(format!("'{}' is not true!", args.concat())),
        "convert_timezone" if args.len() == 2 => args.insert(0, "current_timezone()".to_owned()),
        "variant_get" | "try_variant_get" => args.truncate(2),
        "uuid" => args.clear(),
        "log" if args.len() == 1 => args.insert(0, "E()".to_owned()),
        _ if is_among(FIRST_ALONE, name) => args.truncate(1),
        "try_make_timestamp" => args.truncate(6),
        _ if name.ends_with("likeany") || name.ends_with("likeall") => args.truncate(1),
        _ => {}
    }
    match name {
        _ if let Some((_, shown)) = RENAMED.iter().find(|row| row.0 == name) => (*shown).to_owned(),
        "ceil" | "floor" if args.len() == 2 => name.to_owned(),
        _ if is_among(CAPITALS, name) => name.to_uppercase(),
        _ => name.to_owned(),
    }
}

/// The frame that a window shows when none was written.
pub(super) fn implied_frame(name: &str, args: &[String], ordered: bool) -> String {
    let offset = args.get(1).and_then(|text| text.parse::<i32>().ok()).map_or(1, i64::from);
    let at = |offset: i64| format!("ROWS BETWEEN {offset} FOLLOWING AND {offset} FOLLOWING");
    match name {
        "lag" => at(-offset),
        "lead" => at(offset),
        "row_number" | "rank" | "dense_rank" | "percent_rank" | "ntile" => {
            "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned()
        }
        _ if ordered => "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned(),
        _ => "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING".to_owned(),
    }
}

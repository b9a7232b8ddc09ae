//! The Java exception that Spark throws for each class of error, which decides Python's.

use bayou_session::ErrorKind;

use crate::Error;

const ANALYSIS: &str = "org.apache.spark.sql.AnalysisException";
const DATE_TIME: &str = "java.time.DateTimeException";
const RUNTIME: &str = "org.apache.spark.SparkRuntimeException";
const SPARK: &str = "org.apache.spark.SparkException";
const UNSUPPORTED: &str = "java.lang.UnsupportedOperationException";
const CONFLICT: &str = "io.delta.exceptions.DeltaConcurrentModificationException";

/// Each exception, with its classes. A class covers its subclasses, unless they are listed too.
const EXCEPTIONS: &[(&str, &[&str])] = &[
    (
        ANALYSIS,
        &[
            "UNSUPPORTED_FEATURE.DROP_DATABASE",
            "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE",
            "UNSUPPORTED_FEATURE.TABLE_OPERATION",
            "UNSUPPORTED_FEATURE.TIME_TRAVEL",
        ],
    ),
    (
        "org.apache.spark.sql.catalyst.parser.ParseException",
        &[
            "COLUMN_ALIASES_NOT_ALLOWED",
            "DATATYPE_MISSING_SIZE",
            "DUPLICATED_CTE_NAMES",
            "DUPLICATE_CLAUSES",
            "DUPLICATE_KEY",
            "FAILED_TO_PARSE_TOO_COMPLEX",
            "INVALID_IDENTIFIER",
            "INVALID_INLINE_TABLE",
            "INVALID_LATERAL_JOIN_TYPE",
            "INVALID_NUMERIC_LITERAL_RANGE",
            "INVALID_SQL_SYNTAX",
            "INVALID_STATEMENT_OR_CLAUSE",
            "INVALID_TYPED_LITERAL",
            "MERGE_INSERT_VALUE_COUNT_MISMATCH",
            "MERGE_WITHOUT_WHEN",
            "NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION",
            "NON_LAST_NOT_MATCHED_BY_SOURCE_CLAUSE_OMIT_CONDITION",
            "NON_LAST_NOT_MATCHED_BY_TARGET_CLAUSE_OMIT_CONDITION",
            "OPERATION_NOT_ALLOWED",
            "PARSE_EMPTY_STATEMENT",
            "PARSE_SYNTAX_ERROR",
            "UNCLOSED_BRACKETED_COMMENT",
            "UNSUPPORTED_DATATYPE",
            "UNSUPPORTED_FEATURE.SET_TABLE_PROPERTY",
            "UNSUPPORTED_TYPED_LITERAL",
        ],
    ),
    (
        "java.lang.ArithmeticException",
        &[
            "ARITHMETIC_OVERFLOW",
            "BINARY_ARITHMETIC_OVERFLOW",
            "CAST_OVERFLOW",
            "CAST_OVERFLOW_IN_TABLE_INSERT",
            "DATETIME_OVERFLOW",
            "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
            "DELTA_CAST_OVERFLOW_IN_TABLE_WRITE",
            "DIVIDE_BY_ZERO",
            "INTERVAL_ARITHMETIC_OVERFLOW",
            "INTERVAL_DIVIDED_BY_ZERO",
            "NUMERIC_OUT_OF_SUPPORTED_RANGE",
            "NUMERIC_VALUE_OUT_OF_RANGE",
            "REMAINDER_BY_ZERO",
        ],
    ),
    (
        "java.lang.ArrayIndexOutOfBoundsException",
        &["INVALID_ARRAY_INDEX", "INVALID_ARRAY_INDEX_IN_ELEMENT_AT"],
    ),
    (
        "java.lang.IllegalArgumentException",
        &[
            "CODEC_NOT_AVAILABLE",
            "CONVERSION_INVALID_INPUT",
            "DELTA_COLUMN_DATA_SKIPPING_NOT_SUPPORTED_PARTITIONED_COLUMN",
            "DELTA_COLUMN_DATA_SKIPPING_NOT_SUPPORTED_TYPE",
            "DELTA_ILLEGAL_OPTION",
            "DELTA_INVALID_IDEMPOTENT_WRITES_OPTIONS",
            "DELTA_INVALID_INTERVAL",
            "DELTA_VACUUM_RETENTION_PERIOD_NEGATIVE",
            "DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT",
            "DELTA_ZORDERING_COLUMN_DOES_NOT_EXIST",
            "DELTA_ZORDERING_ON_PARTITION_COLUMN",
            "ILLEGAL_DAY_OF_WEEK",
            "INVALID_CONF_VALUE",
            "INVALID_EMPTY_LOCATION",
            "INVALID_INTERVAL_FORMAT",
            "INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION",
            "INVALID_JSON_DATA_TYPE",
            "STREAMING_OUTPUT_MODE.INVALID",
            "STREAMING_QUERY_NAME_IN_USE",
            "STREAMING_SCHEMA_REQUIRED",
        ],
    ),
    (
        UNSUPPORTED,
        &[
            "DELTA_CANNOT_MODIFY_APPEND_ONLY",
            "DELTA_CANNOT_MODIFY_TABLE_PROPERTY",
            "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE",
            "DELTA_UNSUPPORTED_FEATURES_FOR_READ",
            "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE",
            "DELTA_UNSUPPORTED_FEATURES_IN_CONFIG",
            "UNSUPPORTED_ARROWTYPE",
            "UNSUPPORTED_FEATURE",
            "UNSUPPORTED_FILE_SYSTEM",
        ],
    ),
    (DATE_TIME, &["CANNOT_PARSE_TIMESTAMP", "DATETIME_FIELD_OUT_OF_BOUNDS", "INVALID_TIMEZONE"]),
    ("org.apache.spark.SparkNoSuchElementException", &["SQL_CONF_NOT_FOUND"]),
    (
        RUNTIME,
        &[
            "COLLECTION_SIZE_LIMIT_EXCEEDED",
            "DELTA_EXCEED_CHAR_VARCHAR_LIMIT",
            "DELTA_FAILED_CAST_PARTITION_VALUE",
            "DELTA_NOT_NULL_CONSTRAINT_VIOLATED",
            "DUPLICATED_MAP_KEY",
            "EXCEED_LIMIT_LENGTH",
            "INVALID_DATETIME_PATTERN",
            "INVALID_INDEX_OF_ZERO",
            "INVALID_PARAMETER_VALUE.LENGTH",
            "INVALID_PARAMETER_VALUE.PATTERN",
            "INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX",
            "INVALID_PARAMETER_VALUE.START",
            "INVALID_REGEXP_REPLACE",
            "LOCATION_ALREADY_EXISTS",
            "MALFORMED_CHARACTER_CODING",
            "NULL_MAP_KEY",
            "SCALAR_SUBQUERY_TOO_MANY_ROWS",
            "USER_RAISED_EXCEPTION",
        ],
    ),
    (
        "org.apache.spark.api.python.PythonException",
        &["PYTHON_EXCEPTION", "PYTHON_VERSION_MISMATCH"],
    ),
    ("org.apache.spark.sql.streaming.StreamingQueryException", &["STREAM_FAILED"]),
    ("org.apache.spark.SparkUpgradeException", &["INCONSISTENT_BEHAVIOR_CROSS_VERSION"]),
    ("org.apache.spark.sql.connect.common.InvalidPlanInput", &["CONNECT_INVALID_PLAN"]),
    (
        SPARK,
        &[
            "COMPARATOR_RETURNS_NULL",
            "CONNECT",
            "DATA_SOURCE_NOT_FOUND",
            "FAILED_READ_FILE",
            "INTERNAL_ERROR",
            "INVALID_CURSOR",
            "INVALID_HANDLE",
            "MALFORMED_RECORD_IN_PARSING",
            "OPERATION_CANCELED",
            "PYTHON_NOT_FOUND",
            "PYTHON_WORKER_CRASHED",
        ],
    ),
    ("io.delta.exceptions.ConcurrentAppendException", &["DELTA_CONCURRENT_APPEND"]),
    ("io.delta.exceptions.ConcurrentDeleteDeleteException", &["DELTA_CONCURRENT_DELETE_DELETE"]),
    ("io.delta.exceptions.ConcurrentDeleteReadException", &["DELTA_CONCURRENT_DELETE_READ"]),
    ("io.delta.exceptions.ConcurrentTransactionException", &["DELTA_CONCURRENT_TRANSACTION"]),
    ("io.delta.exceptions.ConcurrentWriteException", &["DELTA_CONCURRENT_WRITE"]),
    ("io.delta.exceptions.MetadataChangedException", &["DELTA_METADATA_CHANGED"]),
    ("io.delta.exceptions.ProtocolChangedException", &["DELTA_PROTOCOL_CHANGED"]),
];

/// The exception and then its base. A client raises the first of them that it knows.
pub fn hierarchy(error: &Error) -> Vec<String> {
    let base = match error.kind {
        ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Unsupported => ANALYSIS,
        ErrorKind::Conflict => CONFLICT,
        _ => SPARK,
    };
    let names = match listed(error) {
        Some(exception) if base == CONFLICT => vec![exception, base],
        exception => vec![exception.unwrap_or(base)],
    };
    names.into_iter().map(str::to_owned).collect()
}

fn listed(Error { class, message, .. }: &Error) -> Option<&'static str> {
    if class == "CAST_INVALID_INPUT" {
        return Some(of_cast(message));
    }
    let of = |class: &str| EXCEPTIONS.iter().find(|(_, classes)| classes.contains(&class));
    of(class).or_else(|| of(class.split_once('.')?.0)).map(|(exception, _)| *exception)
}

/// The one class whose exception depends on more: on the type, which is named after the value.
fn of_cast(message: &str) -> &'static str {
    let names = |name| message.rsplit('\'').next().is_some_and(|rest| rest.contains(name));
    if names("DATE") || names("TIMESTAMP") {
        DATE_TIME
    } else if names("BOOLEAN") {
        RUNTIME
    } else {
        "java.lang.NumberFormatException"
    }
}
